//! The architectures that PTX can be written for.

use std::fmt;
use std::str::FromStr;

macro_rules! architectures {
    ($($(#[$attribute:meta])? $variant:ident $name:literal $version:literal,)*) => {
        /// A compute capability. Its PTX runs on that card and all later ones; with `f`, on later ones of the same major
        /// version; with `a`, on that card alone. Those before 7.0 give PTX for 7.0.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum NvvmArch {
            $($(#[$attribute])? $variant,)*
        }

        /// In the order of the variants, each with its name and a version of PTX that has it. That is at least
        /// CUDA 12's, which users' inline PTX is written for.
        const ALL: &[(NvvmArch, &str, u32)] = &[$((NvvmArch::$variant, concat!("compute_", $name), $version)),*];
    };
}

architectures! {
    Compute50 "50" 80, Compute52 "52" 80, Compute53 "53" 80,
    Compute60 "60" 80, Compute61 "61" 80, Compute62 "62" 80,
    Compute70 "70" 80, Compute72 "72" 80, Compute73 "73" 80, #[default] Compute75 "75" 80,
    Compute80 "80" 80, Compute86 "86" 80, Compute87 "87" 80, Compute88 "88" 90, Compute89 "89" 80,
    Compute90 "90" 80, Compute90a "90a" 80,
    Compute100 "100" 86, Compute100f "100f" 88, Compute100a "100a" 86,
    Compute101 "101" 86, Compute101f "101f" 88, Compute101a "101a" 86,
    Compute103 "103" 88, Compute103f "103f" 88, Compute103a "103a" 88,
    Compute110 "110" 90, Compute110f "110f" 90, Compute110a "110a" 90,
    Compute120 "120" 87, Compute120f "120f" 88, Compute120a "120a" 87,
    Compute121 "121" 88, Compute121f "121f" 88, Compute121a "121a" 88,
}

impl NvvmArch {
    /// All of them, oldest first.
    pub fn iter() -> impl Iterator<Item = Self> {
        ALL.iter().map(|row| row.0)
    }

    /// Its name, such as `compute_90a`, which a kernel can test with `cfg(target_feature = "…")`.
    pub fn target_feature(&self) -> &'static str {
        ALL[*self as usize].1
    }

    /// Such as 90.
    pub fn capability_value(&self) -> u32 {
        self.target_feature().chars().filter_map(|c| c.to_digit(10)).fold(0, |value, digit| value * 10 + digit)
    }

    /// The 8 of 8.6.
    pub fn major_version(&self) -> u32 {
        self.capability_value() / 10
    }

    /// The 6 of 8.6.
    pub fn minor_version(&self) -> u32 {
        self.capability_value() % 10
    }

    /// Whether it has no suffix.
    pub fn is_base_variant(&self) -> bool {
        *self == self.base_architecture()
    }

    /// Whether it ends in `f`.
    pub fn is_family_variant(&self) -> bool {
        self.target_feature().ends_with('f')
    }

    /// Whether it ends in `a`.
    pub fn is_architecture_variant(&self) -> bool {
        self.target_feature().ends_with('a')
    }

    /// The same without a suffix.
    pub fn base_architecture(&self) -> Self {
        self.get_variants()[0]
    }

    /// The same with each suffix that there is.
    pub fn get_variants(&self) -> Vec<Self> {
        Self::variants_for_capability(self.capability_value())
    }

    /// All with this [`capability_value`](Self::capability_value).
    pub fn variants_for_capability(capability: u32) -> Vec<Self> {
        Self::iter().filter(|arch| arch.capability_value() == capability).collect()
    }

    /// Those whose instructions this one has too.
    pub fn all_target_features(&self) -> Vec<Self> {
        let in_family = |other: &Self| !self.is_base_variant() && other.major_version() == self.major_version();
        let has =
            |other: &Self| other.is_base_variant() || other == self || other.is_family_variant() && in_family(other);
        Self::iter().filter(|other| other.capability_value() <= self.capability_value() && has(other)).collect()
    }

    /// As `.target` has it.
    pub(crate) fn target(self) -> String {
        match self.capability_value() {
            // `cuda_std`'s instructions need 7.0, and no card is 7.3.
            ..70 | 73 => "sm_70".into(),
            _ => self.target_feature().replace("compute", "sm"),
        }
    }

    pub(crate) fn ptx_version(self) -> u32 {
        ALL[self as usize].2
    }
}

impl fmt::Display for NvvmArch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.target_feature())
    }
}

impl FromStr for NvvmArch {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::iter()
            .find(|arch| arch.target_feature() == name)
            .ok_or("unknown architecture; they are named like compute_80")
    }
}

#[cfg(test)]
mod tests {
    use super::NvvmArch::{self, *};

    #[test]
    fn a_suffix_adds_features_to_those_of_all_earlier_cards() {
        let from_100 = |arch: NvvmArch| arch.all_target_features().into_iter().skip_while(|&arch| arch != Compute100);
        assert!(from_100(Compute101).eq([Compute100, Compute101]));
        assert!(from_100(Compute101a).eq([Compute100, Compute100f, Compute101, Compute101f, Compute101a]));
        assert!(!Compute100a.all_target_features().contains(&Compute90a));
        assert_eq!(("compute_90a".parse(), Compute61.target()), (Ok(Compute90a), "sm_70".into()));
    }
}
