//! A crate that starts from a copy of one of the ladder's rungs.
//!
//! The files are copied as they are, to the same places under `src/gemm`, so that their paths still resolve.

use anyhow::{Context, Result};

use crate::Variant;

/// Each file under `kernels-gpu/src/gemm`, with its text.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/gemm_sources.rs"));

/// The whole family would take minutes to compile after each edit.
const ONE_TILE: (&str, &str) = ("hopper/family.rs", include_str!("template/rung/family.rs.in"));

/// Modules of `hopper` that are other operations' kernels, and no part of the rung.
const GUESTS: [&str; 2] = ["batch", "fp8"];

const SPLIT_KERNELS: &str = "split::FAMILY.iter().map(|member| member.kernel.into()).chain([
        (&split::thin::CUT).into(),
        (&split::thin::CUT_TURNED).into(),
        (&split::cut::CUT_ROWS).into(),
        (&split::cut::SCAN_COLUMNS).into(),
        (&split::cut::CUT_COLUMNS).into(),
        (&split::verdict::VERDICT).into(),
    ]).chain(split::thin::FAMILY.iter().map(|member| member.kernel.into()))";

/// How a rung's copy is launched.
enum Launches {
    /// By `plan_tiles`, with the `Tiling` that this expression gives.
    Tiles(&'static str),
    /// By `plans_like`, with the kernels that this expression gives.
    Like(&'static str),
}

/// The modules that a rung consists of, its own first, and how it is launched.
fn parts(rung: Variant) -> Option<(&'static [&'static str], Launches)> {
    use Launches::{Like, Tiles};
    Some(match rung {
        Variant::Naive => (&["naive"], Tiles("naive::TILING")),
        Variant::Coalesced => (&["coalesced"], Tiles("coalesced::TILING")),
        Variant::Tiled => (&["tiled"], Tiles("tiled::TILING")),
        Variant::RegisterTiled => (&["register_tiled"], Tiles("register_tiled::TILING")),
        Variant::Vectorized => (&["vectorized", "bands", "warp_tile"], Tiles("vectorized::TILING")),
        Variant::DoubleBuffered => (&["double_buffered", "bands", "warp_tile"], Tiles("double_buffered::TILING")),
        Variant::Wmma => {
            (&["wmma", "bands", "slabs"], Tiles("wmma::WITH_RING[usize::from(card.shared_per_block < 162 << 10)]"))
        }
        Variant::Mma => {
            (&["mma", "bands", "slabs"], Tiles("mma::FOR_F16[usize::from(card.shared_per_block < 144 << 10)]"))
        }
        Variant::Wgmma => (&["wgmma"], Like("[(&wgmma::WGMMA_F16).into()]")),
        Variant::Hopper => (&["hopper"], Like("hopper::family::FAMILY.iter().map(|member| member.kernel.into())")),
        Variant::Split => (&["split", "hopper", "pack"], Like(SPLIT_KERNELS)),
        _ => return None,
    })
}

/// The names that `--from` takes.
pub fn names() -> Vec<&'static str> {
    Variant::all().iter().filter(|&&rung| parts(rung).is_some()).map(|rung| rung.name()).collect()
}

/// The crate's sources. The first is the file to edit.
pub fn files(name: &str) -> Result<Vec<(String, String)>> {
    let rung: Variant = name.parse()?;
    let (modules, launches) = parts(rung).with_context(|| format!("`{rung}` is not a rung"))?;
    let mut files = Vec::new();
    for module in modules {
        let is_root = |path: &str| [format!("{module}.rs"), format!("{module}/mod.rs")].contains(&path.into());
        let own = SOURCES.iter().filter(|(path, _)| is_root(path) || path.starts_with(&format!("{module}/")));
        let own = own.filter(|(path, _)| !GUESTS.iter().any(|guest| path.starts_with(&format!("hopper/{guest}/"))));
        let mut own: Vec<_> = own.map(|&file| if file.0 == ONE_TILE.0 { ONE_TILE } else { file }).collect();
        own.sort_by_key(|(path, _)| !is_root(path));
        files.extend(own.into_iter().map(|(path, text)| (format!("src/gemm/{path}"), without_guests(text))));
    }

    let mut declared: Vec<_> = modules.iter().map(|module| format!("    pub mod {module};\n")).collect();
    declared.sort();
    let (module, dtype) = (modules[0], format!("{:?}", rung.dtypes()[0]));
    let main = match launches {
        Launches::Tiles(tiling) => {
            format!(include_str!("template/rung/tiles.rs.in"), module = module, dtype = dtype, tiling = tiling)
        }
        Launches::Like(kernels) => format!(
            include_str!("template/rung/like.rs.in"),
            module = module,
            dtype = dtype,
            kernels = kernels,
            variant = format_args!("{rung:?}")
        ),
    };
    let lib = format!(include_str!("template/rung/lib.rs.in"), rung = rung, modules = declared.concat());
    files.extend([("src/lib.rs".into(), lib), ("src/main.rs".into(), main)]);
    Ok(files)
}

fn without_guests(text: &str) -> String {
    GUESTS.iter().fold(text.into(), |text, guest| text.replace(&format!("#[doc(hidden)]\npub mod {guest};\n"), ""))
}
