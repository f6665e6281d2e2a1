//! A place in a kernel, small enough to keep with every access.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::fault::Line;

/// A file, a line and a column.
type Spot = (&'static str, u32, u32);

/// Points to a `Location` in Rust source or, with its lowest bit set, to a [`Spot`] that came with PTX.
#[derive(Clone, Copy)]
pub struct Site(NonNull<u8>);

// SAFETY: it stands for a shared reference to a static that never changes.
unsafe impl Send for Site {}
// SAFETY: likewise.
unsafe impl Sync for Site {}

impl Site {
    /// The one site with these coordinates. Requests are counted by site, so two instructions need two columns.
    pub fn interned(file: &str, line: u32, column: u32) -> Self {
        type Sites = FxHashMap<(usize, u32, u32), Site>;
        static KNOWN: Mutex<(Vec<&'static str>, Sites)> = Mutex::new((Vec::new(), Sites::with_hasher(FxBuildHasher)));
        let (files, sites) = &mut *super::lock(&KNOWN);
        let number = files.iter().rposition(|&known| known == file).unwrap_or_else(|| {
            files.push(String::from(file).leak());
            files.len() - 1
        });
        *sites.entry((number, line, column)).or_insert_with(|| {
            let spot: &'static Spot = Box::leak(Box::new((files[number], line, column)));
            Self(NonNull::from(spot).cast().map_addr(|address| address | 1))
        })
    }

    fn spot(self) -> Spot {
        let pointer = self.0.as_ptr();
        if pointer.addr() & 1 == 1 {
            // SAFETY: only `interned` sets the bit, on a spot that it has leaked.
            unsafe { *pointer.map_addr(|address| address & !1).cast::<Spot>() }
        } else {
            // SAFETY: it was made from such a reference.
            let location: &'static Location<'static> = unsafe { &*pointer.cast() };
            (location.file(), location.line(), location.column())
        }
    }

    pub fn file(self) -> &'static str {
        self.spot().0
    }

    pub fn line(self) -> u32 {
        self.spot().1
    }

    /// Quicker than `==`, but the compiler may give one place in Rust source several addresses.
    #[inline]
    pub fn is(self, other: Self) -> bool {
        self.0 == other.0
    }
}

impl From<&'static Location<'static>> for Site {
    #[inline]
    fn from(location: &'static Location<'static>) -> Self {
        Self(NonNull::from(location).cast())
    }
}

impl From<Site> for Line {
    fn from(site: Site) -> Self {
        Self { file: site.file().to_owned(), line: site.line() }
    }
}

impl Hash for Site {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (_, line, column) = self.spot();
        (line, column).hash(state);
    }
}

impl PartialEq for Site {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.is(*other) || self.spot() == other.spot()
    }
}

impl Eq for Site {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_the_same_whichever_front_end_names_it() {
        let here = Location::caller();
        let interned = Site::interned(here.file(), here.line(), here.column());
        assert!(interned == here.into() && interned.is(Site::interned(here.file(), here.line(), here.column())));
        assert!(interned != Site::interned(here.file(), here.line(), 0));
        assert_eq!(Line::from(interned), Line::from(here));
    }
}
