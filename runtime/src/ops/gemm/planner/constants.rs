//! The cost model's constants. `cargo run -p oxgemm-calibrate -- fit` rewrites their values.
//!
//! A *step* takes 128 bytes of k, and a *row* is those bytes of one row of A or column of B.

super::model::constants! {
    // A step of the `hopper` family's main loop.

    /// What an SM's tensor cores reach when they alone are the limit.
    tensor_rate = 1856.0, "cycles/µs";
    /// What a step takes beyond that, with two consumers.
    step = 0.01702, "µs";
    /// The same if they have the lean loop.
    step_lean = 6.305e-3, "µs";
    /// The same if they take turns.
    step_by_turns = 9.381e-3, "µs";
    /// The same with one.
    step_alone = 0.0122, "µs";
    /// The extra for each of its columns.
    step_alone_column = 1.743e-5, "µs";
    /// The same with three.
    step_of_three = 0.02989, "µs";
    /// The same in `split`, which adds up after each step.
    step_of_pieces = 0.04488, "µs";
    /// How much a step's limits hinder each other when they are close.
    hindrance = 0.9525, "×";
    /// A step is longer by this if tiles are cut into parts, which keep in step less well.
    in_parts = 1.029, "×";
    /// The same if the tile's columns are an odd multiple of 8.
    odd_width = 1.012, "×";
    /// A consumer's time to take 64 rows of A through its registers. Others can multiply meanwhile.
    through_registers = 0.2532, "µs";
    /// The same if the consumers transpose B too.
    transposing = 0.6166, "µs";
    /// The extra for each of its columns.
    transposing_column = 2.826e-4, "µs";
    /// The same if the consumer cuts an f32 A into pieces.
    cutting = 0.405, "µs";
    /// The extra for each column whose partial sums it then checks and adds.
    cutting_column = 2.378e-4, "µs";
    /// The extra if A is contiguous along m.
    cutting_slabs = 0.1656, "µs";
    /// What each consumer's cutting adds to the tensor cores' step.
    cutting_shown = 0.1117, "µs";
    /// Shared memory's time for each row that is written or read.
    shared_row = 3.940e-4, "µs";
    /// From a stage's release until it is full again.
    refill = 1.014, "µs";
    /// The same if the ring waits for other blocks too.
    refill_coupled = 1.125, "µs";
    /// The same if it then has only three stages.
    refill_shared = 1.204, "µs";
    /// A busy card is limited by power. This is the whole card's time for a block's tensor cycle.
    power_per_cycle = 3.517e-6, "µs";
    /// The same for a row that a block asks for.
    power_per_row = 2.946e-7, "µs";
    /// The same for a row in shared memory.
    power_per_shared_row = 3.970e-7, "µs";

    // Its loads.

    /// TMA's time for each box.
    tma_box = 0.05795, "µs";
    /// The same if the box is a slab.
    tma_slab = 0.04849, "µs";
    /// The extra if it goes to several blocks.
    tma_multicast = 5.519e-3, "µs";
    /// An SM's time to receive a row.
    arriving_row = 6.233e-4, "µs";
    /// That is longer by this if one operand is multicast.
    one_shared = 1.21, "×";
    /// The same if both are.
    both_shared = 1.215, "×";
    /// Its extra for each row that starts at an odd multiple of 32 bytes.
    row_on_32 = 2.011e-4, "µs";
    /// The same at an odd multiple of 16.
    row_on_16 = 1.387e-3, "µs";
    /// Those extras are greater by this if no other block shares the load.
    odd_row_alone = 1.05, "×";
    /// Its extra for each row that it fills up with zeros.
    zeroed_row = 1.404e-3, "µs";
    /// What L2 delivers to all SMs together.
    l2_rate = 7.443e4, "rows/µs";
    /// A few blocks get less: as if there were so many more.
    l2_idle_blocks = 50.4, "blocks";
    /// What a row counts for besides when it comes from memory.
    l2_filled = 0.09176, "rows";
    /// What a row counts for in L2 if it starts on a sector but not on a cache line.
    l2_row_on_sector = 1.347, "rows";
    /// The same if it starts anywhere else.
    l2_row_off_sector = 1.505, "rows";
    /// A row counts for this much more if it is of the larger operand, and several clusters read it.
    l2_larger = 0.8988, "×";
    /// The same again if L2 is to drop it first.
    l2_streamed = 0.9864, "×";
    /// The same if it is a row of a slab.
    l2_slab = 1.009, "×";
    /// The same if it goes to two blocks.
    l2_to_two = 0.9865, "×";
    /// The same if it goes to four.
    l2_to_four = 0.6544, "×";
    /// The same if the cluster divides k.
    l2_layered = 1.025, "×";
    /// L2 merges the requests for one row that come from one group of SMs at about the same time.
    l2_groups = 11.0, "groups";
    /// Of such requests, those that meet.
    l2_meeting = 1.008, "share";
    /// The most that is saved in this way.
    l2_merged = 0.8524, "share";
    /// What is left of that for multicasts.
    l2_multicasts_meeting = 0.2359, "share";
    /// The requests for A that meet besides if tiles are taken along rows.
    l2_across = 0.08089, "requests";
    /// Of the requests that a group of SMs repeats, those that meet if the blocks start together.
    l2_in_step = 0.8036, "share";
    /// With one block above the other in bands of three or more clusters, small tiles load slower.
    stacked = 1.098, "×";

    // Its traffic to memory.

    /// Of the memory's peak, what a stream reaches.
    memory_share = 0.9365, "share";
    /// What one SM can draw.
    sm_rate = 2.026e5, "bytes/µs";
    /// What a byte counts for if L2 delivers it once more.
    delivered_again = 3.429e-3, "bytes";
    /// The same if a later wave reads it from memory again.
    read_again = 0.877, "bytes";
    /// What a byte of C counts for if whole rows of chunks are stored.
    written = 0.8067, "bytes";
    /// The same if the tile ends within a chunk.
    written_ragged = 0.8599, "bytes";
    /// The same if it ends within a sector.
    written_off_sector = 1.391, "bytes";
    /// The same if chunks are turned.
    written_turned = 0.8, "bytes";
    /// TMA's stores count for this much more if consumers take turns.
    written_by_turns = 1.01, "×";
    /// The same if they go down its columns, a sector at a time.
    written_columns = 0.7929, "bytes";
    /// The same if elements are stored one by one.
    written_singly = 1.475, "bytes";
    /// The same if consumers take turns, which spreads those stores over time.
    written_singly_by_turns = 0.5647, "bytes";
    /// What is left of the smaller operand's and C's bytes if L2 drops the larger operand first.
    beside_streamed = 1.269, "×";
    /// Memory is slower for blocks outside a cluster.
    unclustered = 1.009, "×";
    /// The same for a grid of a half to three quarters of the SMs, whose successor starts unevenly.
    uneven = 1.131, "×";
    /// The same for a grid of half the SMs or fewer.
    half_grid = 1.146, "×";
    /// The same for clusters of more than two blocks.
    large_clusters = 0.9862, "×";
    /// The same for those in several waves, whose tiles change at the same time.
    large_clusters_in_waves = 1.002, "×";
    /// Of memory's time, what passes while the kernel before ends.
    fetched_early = 0.3681, "µs";
    /// How much memory and the rest hinder each other, in one or two waves.
    memory_hindrance = 1.182, "×";
    /// The same in more.
    memory_hindrance_in_waves = 1.209, "×";
    /// Either is greater by this if blocks wait for each other's loads.
    memory_hindrance_coupled = 0.7593, "×";

    // Its start and its stores.

    /// From the end of the kernel before to the first product, and from the last store to the end.
    launch = 1.519, "µs";
    /// The extra for each row of the first stage.
    first_row = 8.418e-4, "µs";
    /// The extra if there is one consumer, whose four warps make all barriers and stores.
    start_alone = 0.04469, "µs";
    /// The extra if the launch waits until the kernel before has ended.
    start_in_step = 0.9465, "µs";
    /// The extra for a cluster of up to four blocks.
    cluster = 0.07408, "µs";
    /// The same for eight.
    cluster_of_eight = 0.2116, "µs";
    /// What is saved where half the SMs are free, so that blocks can set themselves up early.
    early_start = 0.6281, "µs";
    /// Between two tiles, apart from storing.
    next_tile = 0.5544, "µs";
    /// The same if consumers take turns.
    next_turn = 0.1858, "µs";
    /// Storing 128×256 sums as 16-bit elements.
    store_halves = 2.178, "µs";
    /// The same as f32.
    store_floats = 4.665, "µs";
    /// The same as 16-bit elements, down C's columns.
    store_halves_down = 3.153, "µs";
    /// The same as f32, down C's columns.
    store_floats_down = 4.292, "µs";
    /// The same one by one.
    store_singly = 2.285, "µs";
    /// The same as partial sums.
    store_partials = 0.9865, "µs";
    /// The rate at which all blocks together store those.
    partials_rate = 2.314e6, "bytes/µs";
    /// What 16-bit stores take besides, for each 64 columns of a warp.
    store_held_chunk = 0.08706, "µs";
    /// The same if they are turned.
    store_turned_chunk = 0.12, "µs";
    /// The extra for a last chunk of fewer columns.
    store_narrow_chunk = 0.09453, "µs";
    /// The extra for 128×256 sums if the tile ends within a sector.
    store_off_sector = 1.073, "µs";
    /// What is left of a store if consumers take turns.
    store_by_turns = 0.8238, "×";
    /// What ordinary stores take for each 32 columns, whatever else they do.
    store_chunk = 0.5156, "µs";
    /// Of a store, what still shows if the tile is held.
    held_shown = 0.3407, "share";
    /// The same if it is turned.
    held_down_shown = 0.493, "share";
    /// The same if it is not held.
    unheld_shown = 0.6045, "share";
    /// What shows besides of the chunks for which the next tile has too few steps.
    rushed_shown = 0.05865, "share";
    /// The same if consumers take turns.
    turns_shown = 0.3079, "share";
    /// The same if f32 elements are stored one by one.
    turns_singly_shown = 0.25, "share";
    /// The same if consumers share a tile and store 16-bit elements one by one, which holds up the next tile's loads too.
    single_halves_shown = 1.25, "share";
    /// An exchange's time for each layer.
    exchange_layer = 0.03832, "µs";
    /// What it takes whatever the layers.
    exchange = 0.06096, "µs";
    /// Its time for copying 128×256 sums.
    exchange_copy = 5.931, "µs";
    /// The least time of the kernel that adds up partial sums.
    reduction = 2.038, "µs";
    /// The rate at which it reads them.
    reduction_rate = 3.759e6, "bytes/µs";

    // The passes around a product.

    /// What a short kernel costs, whatever it does.
    pass = 1.878, "µs";
    /// The same for one that packs an operand.
    pack = 5.038, "µs";
    /// What a byte of that counts for. Some of the copy is still in L2 when it is used.
    packed = 0.8882, "bytes";
    /// The least time of one that only moves rows to the starts of cache lines.
    realign = 2.302, "µs";
    /// What a byte of that counts for.
    realigned = 0.5507, "bytes";
    /// What a byte of partial sums counts for, written and read, after a kernel of another family.
    partials = 1.361, "bytes";
    /// Cutting an operand of `split` whose lines are rows that fit in a block's registers.
    cut_short_rows = 2.189, "passes";
    /// The same for longer rows, which are read twice.
    cut_long_rows = 3.0, "passes";
    /// It takes so many to draw the memory's rate.
    cut_blocks = 39.11, "blocks";
    /// The first of two kernels that cut an operand whose lines are columns.
    scan_columns = 1.08, "passes";
    /// The second.
    cut_columns = 2.375, "passes";
    /// The rate at which `split` judges the data.
    verdict_rate = 3188.0, "lines/µs";
    /// A launch that overlaps and does nothing.
    shut_gate = 0.415, "µs";

    // `double-buffered` with other tiles.

    /// The least time for a turn of the main loop.
    simt_turn = 0.203, "µs";
    /// Of the places that an SM's last wave leaves empty, what counts as full. Blocks go where there is room first.
    simt_last_wave = 0.2263, "share";
    /// What a byte counts for.
    simt_byte = 1.592, "bytes";
    /// Of the f32 peak, what the 128×256 tile's main loop reaches.
    simt_128x256 = 0.7017, "share";
    /// Its time to start and to store.
    simt_128x256_block = 4.357, "µs";
    /// Of the f32 peak, what the 64×128 tile's main loop reaches.
    simt_64x128 = 0.6266, "share";
    /// Its time to start and to store.
    simt_64x128_block = 1.861, "µs";
    /// Of the f32 peak, what the 64×64 tile's main loop reaches.
    simt_64x64 = 0.6128, "share";
    /// Its time to start and to store.
    simt_64x64_block = 1.254, "µs";
    /// Of the f32 peak, what the 32×64 tile's main loop reaches.
    simt_32x64 = 0.4339, "share";
    /// Its time to start and to store.
    simt_32x64_block = 0.931, "µs";
    /// Of the f32 peak, what the 16×128 tile's main loop reaches.
    simt_16x128 = 0.3784, "share";
    /// Its time to start and to store.
    simt_16x128_block = 1.743, "µs";

    // The kernels for short sums.

    /// The least time for a turn of the main loop.
    short_turn = 0.1864, "µs";
    /// Of the places that an SM's last wave leaves empty, what counts as full.
    short_last_wave = 0.08953, "share";
    /// What a byte counts for.
    short_byte = 0.9908, "bytes";
    /// What is saved of a short kernel's cost.
    short_overlap = 0.2804, "µs";
    /// What rounding to tf32 adds to the main loop.
    short_rounding = 0.1115, "share";
    /// The same for each operand that is transposed.
    short_transposing = 0.04095, "share";
    /// Of the f32 peak, what the 64×128 tile's main loop reaches.
    short_64x128 = 0.6982, "share";
    /// Its time to start and to store.
    short_64x128_block = 1.621, "µs";
    /// Of the f32 peak, what the 32×64 tile's main loop reaches.
    short_32x64 = 0.5496, "share";
    /// Its time to start and to store.
    short_32x64_block = 0.7825, "µs";

    // The matrix-vector kernels. Most of their instructions widen or round the elements.

    /// Of the f32 peak, what those for one row reach.
    gemv_one_row = 0.09468, "share";
    /// The same for several rows, along B's rows.
    gemv_along = 0.1264, "share";
    /// The same down B's columns, for f32.
    gemv_down_f32 = 0.1751, "share";
    /// The same for other types.
    gemv_down = 0.1305, "share";
    /// The same for eight rows of f32.
    gemv_eight_rows = 0.215, "share";
    /// What rounding to tf32 leaves of those.
    gemv_tf32 = 0.5848, "×";
    /// What it adds to each block.
    gemv_tf32_block = 1.131, "µs";
    /// The extra for each cache line of a strided A that a warp touches.
    gemv_line = 0.4373, "turns";
    /// The least time for a turn, for each byte of an element.
    gemv_turn = 0.2831, "µs";
    /// What a byte counts for if a block reads half a cache line of each row.
    gemv_half_line = 1.18, "bytes";
    /// How much of the busiest SM's extra blocks shows in the memory's time.
    gemv_uneven = 0.1947, "share";
}
