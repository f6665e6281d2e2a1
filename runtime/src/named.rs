//! Enums whose values people name.

/// Declares one, with `ALL`, `name`, `Display` and `FromStr`. The first literal is what errors call a value.
macro_rules! named {
    ($(#[$about:meta])* $enum:ident $what:literal { $($(#[$doc:meta])* $value:ident $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $enum {
            $($(#[$doc])* $value,)*
        }

        impl $enum {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$value),*];

            /// As the command line and Python spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name,)*
                }
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $enum {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                let unknown = || format!("unknown {0} `{name}`; the {0}s are {1}", $what, [$($name),*].join(", "));
                let found = Self::ALL.iter().copied().find(|known| known.name() == name);
                found.ok_or_else(|| $crate::Error::input(unknown()))
            }
        }
    };
}

pub(crate) use named;
