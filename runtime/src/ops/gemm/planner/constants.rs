//! The cost model's constants. `cargo run -p oxgemm-calibrate -- fit` rewrites their values.
//!
//! A *step* takes 128 bytes of k, and a *row* is those bytes of one row of A or column of B.

super::model::constants! {
    // A step of the `hopper` family's main loop.

    /// What an SM's tensor cores reach when they alone are the limit.
    tensor_rate = 1846.0, "cycles/µs";
    /// What a step takes beyond that, with two consumers.
    step = 0.01328, "µs";
    /// The same if they have the lean loop.
    step_lean = 7.858e-3, "µs";
    /// The same if they take turns.
    step_by_turns = 8.462e-3, "µs";
    /// The same with one.
    step_alone = 0.01993, "µs";
    /// The extra for each of its columns.
    step_alone_column = 1.933e-5, "µs";
    /// The same with three.
    step_of_three = 0.02242, "µs";
    /// The same in `split`, which adds up after each step.
    step_of_pieces = 0.03605, "µs";
    /// How much a step's limits hinder each other when they are close.
    hindrance = 0.929, "×";
    /// A consumer's time to take 64 rows of A through its registers. Others can multiply meanwhile.
    through_registers = 0.2566, "µs";
    /// The same if the consumers transpose B too.
    transposing = 0.6194, "µs";
    /// The extra for each of its columns.
    transposing_column = 2.942e-4, "µs";
    /// The same if the consumer cuts an f32 A into pieces.
    cutting = 0.3973, "µs";
    /// The extra for each column whose partial sums it then checks and adds.
    cutting_column = 2.391e-4, "µs";
    /// The extra if A is contiguous along m.
    cutting_slabs = 0.1877, "µs";
    /// What each consumer's cutting adds to the tensor cores' step.
    cutting_shown = 0.1147, "µs";
    /// Shared memory's time for each row that is written or read.
    shared_row = 4.040e-4, "µs";
    /// From a stage's release until it is full again.
    refill = 0.9662, "µs";
    /// The same if the ring waits for other blocks too.
    refill_coupled = 1.148, "µs";
    /// The same if it then has only three stages.
    refill_shared = 1.187, "µs";
    /// A busy card is limited by power. This is the whole card's time for a block's tensor cycle.
    power_per_cycle = 3.820e-6, "µs";
    /// The same for a row that a block asks for.
    power_per_row = 3.083e-7, "µs";
    /// The same for a row in shared memory.
    power_per_shared_row = 2.657e-7, "µs";

    // Its loads.

    /// TMA's time for each box.
    tma_box = 0.05882, "µs";
    /// The same if the box is a slab.
    tma_slab = 0.04568, "µs";
    /// The extra if it goes to several blocks.
    tma_multicast = 7.451e-3, "µs";
    /// An SM's time to receive a row.
    arriving_row = 5.413e-4, "µs";
    /// That is longer by this if one operand is multicast.
    one_shared = 1.02, "×";
    /// The same if both are.
    both_shared = 1.277, "×";
    /// Its extra for each row that starts at an odd multiple of 32 bytes.
    row_on_32 = 2.145e-4, "µs";
    /// The same at an odd multiple of 16.
    row_on_16 = 1.288e-3, "µs";
    /// Those extras are greater by this if no other block shares the load.
    odd_row_alone = 1.094, "×";
    /// Its extra for each row that it fills up with zeros.
    zeroed_row = 1.610e-3, "µs";
    /// What L2 delivers to all SMs together.
    l2_rate = 6.461e4, "rows/µs";
    /// A few blocks get less: as if there were so many more.
    l2_idle_blocks = 33.46, "blocks";
    /// What a row counts for besides when it comes from memory.
    l2_filled = 0.1346, "rows";
    /// What a row counts for in L2 if it starts on a sector but not on a cache line.
    l2_row_on_sector = 1.272, "rows";
    /// The same if it starts anywhere else.
    l2_row_off_sector = 1.507, "rows";
    /// A row counts for this much more if it is of the larger operand, and several clusters read it.
    l2_larger = 0.8651, "×";
    /// The same again if L2 is to drop it first.
    l2_streamed = 1.077, "×";
    /// The same if it is a row of a slab.
    l2_slab = 1.042, "×";
    /// The same if it goes to two blocks.
    l2_to_two = 0.9384, "×";
    /// The same if it goes to four.
    l2_to_four = 0.6038, "×";
    /// The same if the cluster divides k.
    l2_layered = 1.005, "×";
    /// L2 merges the requests for one row that come from one group of SMs at about the same time.
    l2_groups = 11.24, "groups";
    /// Of such requests, those that meet.
    l2_meeting = 0.9862, "share";
    /// The most that is saved in this way.
    l2_merged = 0.8893, "share";
    /// What is left of that for multicasts.
    l2_multicasts_meeting = 0.1701, "share";
    /// With one block above the other in bands of three or more clusters, small tiles load slower.
    stacked = 1.085, "×";

    // Its traffic to memory.

    /// Of the memory's peak, what a stream reaches.
    memory_share = 0.9403, "share";
    /// What one SM can draw.
    sm_rate = 2.008e5, "bytes/µs";
    /// What a byte counts for if L2 delivers it once more.
    delivered_again = 4.131e-3, "bytes";
    /// The same if a later wave reads it from memory again.
    read_again = 0.9638, "bytes";
    /// What a byte of C counts for if whole rows of chunks are stored.
    written = 0.8467, "bytes";
    /// The same if the tile ends within a chunk.
    written_ragged = 1.013, "bytes";
    /// The same if it ends within a sector.
    written_off_sector = 1.794, "bytes";
    /// TMA's stores count for this much more if consumers take turns.
    written_by_turns = 1.011, "×";
    /// The same if they go down its columns, a sector at a time.
    written_columns = 0.8507, "bytes";
    /// The same if elements are stored one by one.
    written_singly = 0.8781, "bytes";
    /// What is left of the smaller operand's and C's bytes if L2 drops the larger operand first.
    beside_streamed = 1.251, "×";
    /// Memory is slower for blocks outside a cluster.
    unclustered = 1.004, "×";
    /// The same for a grid of a half to three quarters of the SMs, whose successor starts unevenly.
    uneven = 1.115, "×";
    /// The same for a grid of half the SMs or fewer.
    half_grid = 1.131, "×";
    /// The same for clusters of more than two blocks.
    large_clusters = 0.9933, "×";
    /// Of memory's time, what passes while the kernel before ends.
    fetched_early = 0.1828, "µs";
    /// How much memory and the rest hinder each other, in one or two waves.
    memory_hindrance = 1.151, "×";
    /// The same in more.
    memory_hindrance_in_waves = 1.18, "×";
    /// Either is greater by this if blocks wait for each other's loads.
    memory_hindrance_coupled = 0.8496, "×";

    // Its start and its stores.

    /// From the end of the kernel before to the first product, and from the last store to the end.
    launch = 1.48, "µs";
    /// The extra for each row of the first stage.
    first_row = 1.129e-3, "µs";
    /// The extra if there is one consumer, whose four warps make all barriers and stores.
    start_alone = 0.05575, "µs";
    /// The extra for a cluster of two blocks.
    cluster_of_two = 0.059, "µs";
    /// The same for three or four.
    cluster_of_four = 0.02323, "µs";
    /// The same for eight.
    cluster_of_eight = 0.1469, "µs";
    /// What is saved where half the SMs are free, so that blocks can set themselves up early.
    early_start = 0.5522, "µs";
    /// Between two tiles, apart from storing.
    next_tile = 0.4776, "µs";
    /// The same if consumers take turns.
    next_turn = 0.1767, "µs";
    /// Storing 128×256 sums as 16-bit elements.
    store_halves = 1.878, "µs";
    /// The same as f32.
    store_floats = 4.377, "µs";
    /// The same as 16-bit elements, down C's columns.
    store_halves_down = 2.745, "µs";
    /// The same as f32, down C's columns.
    store_floats_down = 3.944, "µs";
    /// The same one by one.
    store_singly = 2.337, "µs";
    /// The same as partial sums.
    store_partials = 1.071, "µs";
    /// The rate at which all blocks together store those.
    partials_rate = 2.248e6, "bytes/µs";
    /// What 16-bit stores take besides, for each 64 columns of a warp.
    store_held_chunk = 0.057, "µs";
    /// The extra for a last chunk of fewer columns.
    store_narrow_chunk = 0.07521, "µs";
    /// The extra for 128×256 sums if the tile ends within a sector.
    store_off_sector = 1.02, "µs";
    /// What is left of a store if consumers take turns.
    store_by_turns = 0.8572, "×";
    /// What ordinary stores take for each 32 columns, whatever else they do.
    store_chunk = 0.4495, "µs";
    /// Of a store, what still shows if the tile is held.
    held_shown = 0.4103, "share";
    /// The same if it goes down C's columns.
    held_down_shown = 0.5976, "share";
    /// The same if it is not held.
    unheld_shown = 0.7218, "share";
    /// What shows besides of the chunks for which the next tile has too few steps.
    rushed_shown = 0.0521, "share";
    /// The same if consumers take turns.
    turns_shown = 0.3696, "share";
    /// An exchange's time for each layer.
    exchange_layer = 0.04414, "µs";
    /// What it takes whatever the layers.
    exchange = 0.07097, "µs";
    /// Its time for copying 128×256 sums.
    exchange_copy = 6.143, "µs";
    /// The least time of the kernel that adds up partial sums.
    reduction = 1.937, "µs";
    /// The rate at which it reads them.
    reduction_rate = 3.389e6, "bytes/µs";

    // The passes around a product.

    /// What a short kernel costs, whatever it does.
    pass = 2.01, "µs";
    /// The same for one that packs an operand.
    pack = 4.671, "µs";
    /// What a byte of that counts for. Some of the copy is still in L2 when it is used.
    packed = 0.9154, "bytes";
    /// What a byte of partial sums counts for, written and read, after a kernel of another family.
    partials = 1.307, "bytes";
    /// Cutting an operand of `split` whose lines are rows that fit in a block's registers.
    cut_short_rows = 2.196, "passes";
    /// The same for longer rows, which are read twice.
    cut_long_rows = 3.0, "passes";
    /// It takes so many to draw the memory's rate.
    cut_blocks = 39.11, "blocks";
    /// The first of two kernels that cut an operand whose lines are columns.
    scan_columns = 1.041, "passes";
    /// The second.
    cut_columns = 2.196, "passes";
    /// The rate at which `split` judges the data.
    verdict_rate = 3055.0, "lines/µs";
    /// A launch that overlaps and does nothing.
    shut_gate = 0.5308, "µs";

    // `double-buffered` with other tiles.

    /// The least time for a turn of the main loop.
    simt_turn = 0.2023, "µs";
    /// Of the places that an SM's last wave leaves empty, what counts as full. Blocks go where there is room first.
    simt_last_wave = 0.2646, "share";
    /// What a byte counts for.
    simt_byte = 1.559, "bytes";
    /// Of the f32 peak, what the 128×256 tile's main loop reaches.
    simt_128x256 = 0.7085, "share";
    /// Its time to start and to store.
    simt_128x256_block = 4.406, "µs";
    /// Of the f32 peak, what the 64×128 tile's main loop reaches.
    simt_64x128 = 0.6297, "share";
    /// Its time to start and to store.
    simt_64x128_block = 1.808, "µs";
    /// Of the f32 peak, what the 64×64 tile's main loop reaches.
    simt_64x64 = 0.6152, "share";
    /// Its time to start and to store.
    simt_64x64_block = 1.187, "µs";
    /// Of the f32 peak, what the 32×64 tile's main loop reaches.
    simt_32x64 = 0.4382, "share";
    /// Its time to start and to store.
    simt_32x64_block = 0.894, "µs";
    /// Of the f32 peak, what the 16×128 tile's main loop reaches.
    simt_16x128 = 0.372, "share";
    /// Its time to start and to store.
    simt_16x128_block = 1.547, "µs";

    // The matrix-vector kernels. Most of their instructions widen or round the elements.

    /// Of the f32 peak, what those for one row reach.
    gemv_one_row = 0.09275, "share";
    /// The same for several rows, along B's rows.
    gemv_along = 0.1259, "share";
    /// The same down B's columns, for f32.
    gemv_down_f32 = 0.1746, "share";
    /// The same for other types.
    gemv_down = 0.13, "share";
    /// What rounding to tf32 leaves of those.
    gemv_tf32 = 0.584, "×";
    /// What it adds to each block.
    gemv_tf32_block = 1.121, "µs";
    /// The extra for each cache line of a strided A that a warp touches.
    gemv_line = 0.4373, "turns";
    /// The least time for a turn, for each byte of an element.
    gemv_turn = 0.2831, "µs";
    /// What a byte counts for if a block reads half a cache line of each row.
    gemv_half_line = 1.172, "bytes";
    /// How much of the busiest SM's extra blocks shows in the memory's time.
    gemv_uneven = 0.2016, "share";
}
