//! The layers that are measured, and those that are checked.

pub fn suite() -> Vec<(&'static str, String)> {
    // GPT-2's two, Llama 3 8B's, SmolLM2's, and a step of decoding.
    let shapes = [[8192, 3072, 768], [8192, 768, 3072], [4096, 14336, 4096], [8192, 1536, 576], [16, 14336, 4096]];
    let groups =
        [("gelu", "bias,activation=gelu_tanh"), ("residual", "bias,residual"), ("gated", "gated,activation=silu")];
    let group = |(group, epilogue)| shapes.map(|[m, n, k]| (group, format!("m={m},n={n},k={k},{epilogue}")));
    groups.into_iter().flat_map(group).collect()
}

const ANYWHERE: &[&str] = &[
    // Nothing to do, nothing to add up, and no epilogue.
    "m=0,bias,gated",
    "n=0,residual",
    "m=8,n=4,k=0,bias,data=integers",
    "m=8,n=4,k=0,bias,data=integers,by_columns=out,dtype=f32",
    "m=5,n=9,k=0,bias,gated,activation=silu,in_place,keep",
    "m=9,n=11,k=13",
    "m=9,n=16,k=13,in_place,data=integers",
    // Each activation, also where it saturates.
    "m=7,n=35,k=16,dtype=f32,bias,activation=relu,data=large",
    "m=7,n=35,k=16,dtype=f32,bias,activation=gelu,data=large",
    "m=7,n=35,k=16,dtype=f32,bias,activation=gelu_tanh,data=large",
    "m=7,n=35,k=16,dtype=f32,bias,activation=silu,data=large",
    "m=24,n=36,k=8,dtype=f32,activation=gelu,residual,keep",
    // Types and strides.
    "m=17,n=19,k=21,dtype=f16,bias,residual,gated,keep,activation=gelu_tanh,spacing=odd",
    "m=17,n=19,k=21,bias,in_place,out=f32,spacing=strided,by_columns=x/out,data=integers",
    "m=20,n=20,k=40,dtype=tf32,bias,gated,residual,activation=silu,by_columns=weight/out,spacing=padded",
    "m=1,n=33,k=40,bias,residual,operands=f32,activation=relu",
    "m=33,n=1,k=40,dtype=f16,bias,in_place,activation=gelu",
    // The epilogue must wait for all parts of k.
    "m=3,n=10,k=9000,bias,activation=gelu,residual,variant=unfused",
    "m=6,n=6,k=9000,dtype=f32,bias,activation=relu,gated,by_columns=out,keep",
    // The fused kernels. Every tile and cluster is tried on the first case that has it.
    "m=264,n=328,k=72,bias,activation=gelu_tanh,variant=fused,sms=2",
    "m=136,n=200,k=264,bias,residual,data=integers,by_columns=x/weight,spacing=padded/odd/padded,variant=fused",
    "m=130,n=264,k=72,gated,activation=silu,variant=fused,sms=1",
    "m=140,n=136,k=136,gated,bias,activation=gelu,in_place,keep,spacing=padded,variant=fused,sms=4",
    "m=70,n=136,k=264,gated,activation=relu,bias,operands=f32,by_columns=weight,variant=fused",
    "m=1,n=72,k=64,bias,in_place,keep,activation=silu,variant=fused",
    "m=13,n=150,k=264,bias,residual,activation=gelu,keep,out=f32,spacing=padded/odd/strided,variant=fused",
    "m=37,n=150,k=72,gated,in_place,activation=silu,keep,by_columns=weight/out,spacing=padded,variant=fused,sms=2",
    "m=5,n=141,k=72,gated,bias,operands=f32,residual,data=integers,variant=fused,sms=1",
    "m=140,n=200,k=72,gated,residual,keep,activation=gelu_tanh,variant=fused,sms=1",
    "m=130,n=200,k=600,dtype=f16,bias,in_place,activation=gelu,variant=fused,sms=1",
    "m=9,n=104,k=64,dtype=f16,gated,bias,residual,activation=silu,variant=fused",
    "m=9,n=72,k=64,dtype=f16,bias,residual,data=integers,variant=fused",
    // Older cards.
    "m=33,n=40,k=48,bias,activation=gelu_tanh,residual,target=sm_70",
    "m=33,n=38,k=48,dtype=f16,gated,activation=silu,keep,in_place,target=sm_80",
    "m=18,n=18,k=4000,dtype=f16,bias,activation=silu,target=sm_80",
];

const ON_GPU: &[&str] = &[
    "m=1000,n=1544,k=776,dtype=f32,bias,activation=gelu_tanh,residual,by_columns=weight,runs=3",
    "m=1023,n=1025,k=515,dtype=tf32,bias,activation=gelu,in_place",
    "m=1100,n=1000,k=776,sms=8,variant=fused,bias,activation=gelu_tanh,in_place,keep,by_columns=weight,runs=3",
    "m=1001,n=1032,k=520,sms=8,dtype=f16,gated,activation=silu,residual,keep,runs=3",
    "m=7,n=14337,k=256,gated,activation=silu,runs=3",
    "m=100,n=300,k=50000,bias,gated,activation=silu,runs=3",
];

pub fn cases(on_gpu: bool) -> Vec<String> {
    ANYWHERE.iter().chain(if on_gpu { ON_GPU } else { &[] }).map(|&case| case.into()).collect()
}
