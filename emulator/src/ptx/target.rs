//! What a module's `.version` and `.target` allow, as `ptxas` and the driver hold it to them.

/// The architectures from sm_70 on, each with the first PTX version that has it.
const VERSIONS: [(&str, (u32, u32)); 9] = [
    ("70", (6, 0)),
    ("72", (6, 1)),
    ("75", (6, 3)),
    ("80", (7, 0)),
    ("86", (7, 1)),
    ("87", (7, 4)),
    ("89", (7, 8)),
    ("90", (7, 8)),
    ("90a", (8, 0)),
];

/// A `.target`, such as `sm_90a`.
#[derive(Clone, Copy, Default)]
pub struct Target {
    pub arch: u32,
    /// Whether it runs on this architecture alone, and not on later ones.
    pub is_specific: bool,
}

impl Target {
    pub fn parse(name: &str) -> Option<Self> {
        let number = name.strip_prefix("sm_").or(name.strip_prefix("compute_"))?;
        let digits = number.strip_suffix(['a', 'f']).unwrap_or(number);
        Some(Self { arch: digits.parse().ok()?, is_specific: digits != number })
    }

    pub fn runs_on(self, arch: u32) -> bool {
        self.arch == arch || self.arch < arch && !self.is_specific
    }

    /// The target that an instruction needs, if this one lacks it. Only whole families of instructions are known.
    pub fn lacks(self, opcode: &str, modifiers: &[&str]) -> Option<&'static str> {
        let has = |names: &[&str]| modifiers.iter().any(|modifier| names.contains(modifier));
        let (arch, name) = match opcode {
            "wgmma" | "setmaxnreg" => return (!self.is_specific).then_some("sm_90a"),
            "stmatrix" | "elect" | "griddepcontrol" | "mapa" | "getctarank" | "tensormap" => (90, "sm_90"),
            _ if has(&["bulk", "cluster", "shared::cluster", "try_wait", "expect_tx", "tensormap"]) => (90, "sm_90"),
            _ if has(&["e4m3", "e5m2", "e4m3x2", "e5m2x2"]) => (89, "sm_89"),
            "cp" | "mbarrier" | "redux" | "discard" => (80, "sm_80"),
            _ if has(&["bf16", "bf16x2", "tf32", "m16n8k16"]) => (80, "sm_80"),
            "ldmatrix" | "movmatrix" | "tanh" => (75, "sm_75"),
            _ => return None,
        };
        (self.arch < arch).then_some(name)
    }
}

/// The first PTX version that has the target of this name.
pub fn least_version(name: &str) -> Option<(u32, u32)> {
    let (_, number) = name.split_once('_')?;
    VERSIONS.iter().find(|(known, _)| *known == number).map(|&(_, version)| version)
}
