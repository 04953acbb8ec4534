// Goes before an inspected reader or writer, and replaces each call of the data-movement API with a watched one.
//
// ttnn's `Noc`, `Semaphore` and `CircularBuffer` classes are included after this, and so are built on the watched calls
// too. sites.py reads the names below, and declines to inspect a kernel that reaches the NoC by any other call.

#include "dataflow_transfers.h"
#include "dataflow_synchronisation.h"

// Reads
#define noc_async_read watched_read
#define noc_async_read_one_packet watched_read
#define noc_async_read_page watched_read_page
#define noc_async_read_tile watched_read_page
#define noc_async_read_shard watched_read_shard
#define ncrisc_noc_read_set_state watched_set_read
#define noc_async_read_one_packet_set_state watched_set_packet_read
#define noc_async_read_set_state watched_set_any_read
#define noc_async_read_one_packet_with_state watched_packet_read_as_set
#define noc_async_read_with_state watched_any_read_as_set
#define noc_async_read_inc_num_issued watched_count_reads

// Writes
#define noc_async_write watched_write
#define noc_async_write_one_packet watched_write_packet
#define noc_async_write_page watched_write_page
#define noc_async_write_tile watched_write_tile
#define noc_async_write_shard watched_write_shard
#define noc_async_write_multicast watched_multicast
#define noc_async_write_multicast_one_packet watched_multicast
#define noc_async_write_multicast_loopback_src watched_loopback
#define ncrisc_noc_write_set_state watched_set_write
#define noc_async_write_one_packet_set_state watched_set_packet_write
#define noc_async_write_one_packet_with_state watched_packet_write_as_set
#define ncrisc_noc_write_any_len_with_state watched_any_write_as_set

// Semaphores
#define noc_semaphore_inc watched_increment
#define noc_semaphore_inc_multicast watched_increment_all
#define noc_semaphore_set_remote watched_set_remote
#define noc_semaphore_set_multicast watched_set_others
#define noc_semaphore_set_multicast_loopback_src watched_set_all
#define noc_semaphore_wait watched_await
#define noc_semaphore_wait_min watched_await_min

// Barriers and flushes
#define noc_async_read_barrier watched_read_barrier
#define noc_async_write_barrier watched_write_barrier
#define noc_async_atomic_barrier watched_atomic_barrier
#define noc_async_writes_flushed watched_writes_flushed
#define noc_async_posted_writes_flushed watched_posted_writes_flushed
#define noc_async_full_barrier watched_full_barrier

// Circular buffers
#define cb_reserve_back watched_reserve
#define cb_wait_front watched_wait
#define cb_push_back watched_push
#define cb_pop_front watched_pop
#define cb_pages_reservable_at_back watched_has_room
#define cb_pages_available_at_front watched_has_pages

// The kernel's own main function is renamed, so that this one can run before and after it.
void watched_kernel_main();
void kernel_main() {
    watch::dawdle();
    watched_kernel_main();
    watch::finish();
}
#define kernel_main watched_kernel_main
