//! The problems that are measured, and those that are checked.
//!
//! In each, every key that no query sees holds NaN, as every result does beforehand; and an element with no terms must
//! be exactly zero. A backward case also checks the forward pass that it starts from.

/// 16,384 tokens with 2048 columns in all; then one query over a cache; then each rung on the same problem.
pub fn suite() -> Vec<(&'static str, String)> {
    let mut suite = Vec::new();
    for (group, sizes, pass) in [
        ("forward", &[64, 128, 256][..], ""),
        ("backward", &[64, 128], ",backward"),
        ("repeatable", &[64, 128], ",backward,repeatable"),
    ] {
        for size in sizes {
            for causal in ["", ",causal"] {
                for length in [1024, 4096, 16384] {
                    let (batch, heads) = (16384 / length, 2048 / size);
                    suite.push((
                        group,
                        format!("batch={batch},heads={heads},length={length},size={size}{causal}{pass}"),
                    ));
                }
            }
        }
    }
    for (batch, keys) in [(1, 2048), (1, 32768), (16, 4096), (64, 8192)] {
        suite.push(("decoding", format!("batch={batch},heads=32,key_heads=8,length=1,key_length={keys},size=128")));
    }
    for (variant, dtype) in [("naive", "f32"), ("flash", "f32"), ("mma", "bf16"), ("hopper", "bf16")] {
        suite.push(("ladder", format!("batch=2,heads=16,length=2048,size=128,dtype={dtype},variant={variant}")));
    }
    suite
}

/// Each rung, with its backward pass.
const RUNGS: [&str; 4] = [
    "variant=naive,dtype=f32,lse",
    "variant=flash,dtype=f32,backward",
    "variant=mma,dtype=f16,backward",
    "variant=hopper,backward",
];

/// These share most of their code with a rung, so on the emulator they take every third case only.
const SIDE_PATHS: [&str; 2] = ["dtype=f32,backward", "variant=hopper,backward,repeatable"];

/// Every rung takes these. The head size is 8 unless they say otherwise.
const EVERYWHERE: &[&str] = &[
    // Inputs that have broken other libraries: two queries that see no key; one key, and so no gradient for Q; keys
    // with no query; rows of no sequence; a cache that is partly filled; a narrow window on a long cache.
    "heads=1,length=3,key_length=1,causal",
    "heads=1,length=76,key_length=1",
    "heads=1,length=2,key_length=5,query_offsets=0/0/2,key_offsets=0/3/5",
    "length=10,query_offsets=0/5/8",
    "heads=1,length=2,key_length=128,key_lengths=48",
    "heads=1,length=4,key_length=1024,left=3",
    // Offsets and lengths that fall or overshoot.
    "heads=1,length=20,key_length=30,query_offsets=-4/9/3/2147483647/5,key_offsets=7/-2147483648/11/19/400,\
     key_lengths=5/2/99/-1",
    // Nothing to do, or nothing to see.
    "batch=0,length=3",
    "heads=0,key_heads=1,length=3",
    "length=0,key_length=3",
    "length=3,key_length=0",
    "heads=1,length=3,query_offsets=0",
    // Scores that would overflow, and scales that turn their order or erase it.
    "heads=1,length=12,key_length=140,scores=huge,scale=37.7",
    "heads=1,length=12,key_length=140,scores=sunken,scale=37.7",
    "heads=1,length=20,key_length=400,scores=drifting",
    "heads=1,length=9,key_length=30,causal,scale=0",
    "heads=1,length=9,key_length=30,causal,scale=-0.4",
    // Windows and packing across tiles.
    "heads=1,length=150,key_length=290,left=70,right=33",
    "batch=2,heads=1,length=150,key_length=20,left=0,right=0",
    "heads=4,key_heads=2,length=150,key_length=200,size=16,query_offsets=2/3/3/140/148,key_offsets=1/20/25/180/195,\
     key_lengths=7/5/140/99,causal,spacing=padded",
    // Layouts.
    "batch=2,length=13,key_length=22,size=24,spacing=strided,key_lengths=22/9",
    "batch=2,key_heads=1,length=13,key_length=22,transposed,broadcast",
    // Masks, which broadcast and may hide a whole row.
    "batch=2,key_heads=1,length=20,key_length=70,left=40,mask=bool,spacing=odd",
    "batch=2,heads=1,length=20,key_length=70,mask=bool,mask_shape=2/1/1/70,key_lengths=70/41",
    "length=20,key_length=70,left=40,mask=f32,mask_shape=1/2/1/70",
    "length=20,key_length=7,mask=f32,mask_shape=1/2/20/1",
];

/// With few SMs a block takes several tiles, and with many the keys are divided.
const SOME: &[&str] = &[
    "variant=flash,dtype=f32,key_heads=1,length=66,key_length=70,size=200,causal,backward,target=sm_75",
    "variant=flash,dtype=f16,length=20,size=8,mask=f16,backward,target=sm_70",
    "variant=flash,heads=1,length=20,size=256,backward,target=sm_70",
    "dtype=f16,heads=1,length=70,size=8,mask=f16,backward",
    "dtype=f16,heads=1,length=135,key_length=40,size=200,causal,backward",
    "heads=1,length=70,key_length=40,size=136,backward,target=sm_80",
    "dtype=f32,heads=1,length=40,key_length=70,size=72,lse",
    "dtype=f32,heads=1,length=20,key_length=40,size=136,backward",
    "key_heads=1,length=70,key_length=300,size=8,mask=bool,mask_shape=1/1/1/300,left=200,backward,repeatable",
    "length=70,size=8,mask=bf16,mask_shape=1/2/70/70,backward,target=sm_80",
    "dtype=f16,heads=1,length=10,key_length=12,size=8,query_offsets=0/3/9,key_offsets=0/4/9,target=sm_70",
    "dtype=f16,heads=1,length=10,key_length=12,size=8,query_offsets=0/3/9,key_offsets=0/4/9,spacing=odd,lse",
    "dtype=f16,heads=1,length=12,key_length=140,size=8,scores=huge,scale=37.7,lse",
    "dtype=f16,heads=1,length=12,key_length=140,size=8,scores=sunken,scale=37.7,lse",
    "dtype=f16,heads=1,length=380,key_length=140,size=8,sms=2",
    "heads=1,length=1700,key_length=140,size=8,left=100,lse,sms=2",
    "key_heads=1,length=1,key_length=1500,size=16,target=sm_70,sms=8",
    "heads=4,key_heads=1,length=1,key_length=700,size=8,mask=bool,mask_shape=1/4/1/700,sms=8",
];

/// Too large for the emulator: many waves, and sums of many steps.
const ON_A_CARD: &[&str] = &[
    "batch=3,heads=8,key_heads=2,length=2100,size=128,causal,transposed,backward",
    "batch=3,heads=8,length=2100,size=64,left=500,right=77,dtype=f16,backward,repeatable,runs=3",
    "heads=8,key_heads=4,length=5000,size=256,query_offsets=0/1/1700/1700/4990,causal,backward",
    "batch=4,heads=12,length=1000,dtype=f32,causal,transposed,backward,runs=2",
    "heads=2,length=100,key_length=60000,size=128,dtype=f32,backward",
    "batch=8,heads=12,length=500,mask=bool,mask_shape=8/1/1/500,backward",
    "batch=5,heads=32,key_heads=8,length=1,key_length=9000,size=128,key_lengths=9000/1/0/4097/777,lse,runs=3",
];

pub fn cases(on_gpu: bool) -> Vec<String> {
    let mut cases: Vec<String> = SOME.iter().chain(if on_gpu { ON_A_CARD } else { &[] }).map(|&it| it.into()).collect();
    for (place, case) in EVERYWHERE.iter().enumerate() {
        let size = if case.contains("size=") { "" } else { ",size=8" };
        let side_paths = SIDE_PATHS.iter().filter(|_| on_gpu || place % 3 == 0);
        cases.extend(RUNGS.iter().chain(side_paths).map(|rung| format!("{case}{size},{rung},sms=2")));
    }
    // Each type and size: several tiles for a block and several steps for a tile, both with ragged ends.
    for (dtype, size) in [("f16", 64), ("bf16", 40), ("f16", 72), ("bf16", 128), ("f16", 256), ("bf16", 136)] {
        // The types differ only in their instructions, so f16 makes do with less.
        let rows = if dtype == "f16" { "heads=1,length=70,key_length=135,causal" } else { "length=135,key_length=260" };
        let case = format!("key_heads=1,{rows},size={size},dtype={dtype},sms=2");
        let backward: &[_] = if size <= 128 { &["backward", "backward,repeatable"] } else { &[] };
        cases.extend(["lse", "variant=mma"].iter().chain(backward).map(|pass| format!("{case},{pass}")));
    }
    // The keys in parts: one query with shared heads, and a wide window.
    for rung in ["variant=flash,dtype=f32", "variant=mma,dtype=f16", "variant=hopper"] {
        let cache = "batch=3,heads=4,key_heads=1,length=1,key_length=1600,key_lengths=1555/0/130,left=1400,causal";
        cases.push(format!("{cache},size=16,spacing=padded,transposed,lse,{rung},sms=12"));
        cases.push(format!("heads=1,length=4,key_length=2048,left=1500,size=8,{rung},sms=5"));
    }
    // More sequences than the kernel that puts them in order has threads.
    let offsets: Vec<_> = (0..300).map(|i| if i % 7 == 3 { 0 } else { i / 10 }.to_string()).collect();
    cases.push(format!("heads=1,length=30,size=8,dtype=f32,variant=naive,query_offsets={}", offsets.join("/")));
    cases
}
