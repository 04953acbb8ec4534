// Goes before an inspected kernel that uses ttnn's class `Semaphore`. Two of its methods change the word by a pointer,
// so a subclass that records them takes its name.

#include "api/dataflow/noc_semaphore.h"

template <ProgrammableCoreType core_type = ProgrammableCoreType::TENSIX>
class WatchedSemaphore : public Semaphore<core_type> {
public:
    explicit WatchedSemaphore(uint32_t id) :
        Semaphore<core_type>(id), word_(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_semaphore<core_type>(id))) {}

    using Semaphore<core_type>::up;  // that of another core

    void up(uint32_t value) {
        watch::Pause(), watch::note_semaphore(watch::SEMAPHORE_ADD, word_, value);
        Semaphore<core_type>::up(value);
    }

    void down(uint32_t value) {
        watch::Pause(), watch::wait_on_semaphore(watch::SEMAPHORE_WAIT_MIN, word_, value);
        watch::Pause(), watch::note_semaphore(watch::SEMAPHORE_ADD, word_, -value);
        Semaphore<core_type>::down(value);
    }

private:
    volatile tt_l1_ptr uint32_t* word_;
};

#define Semaphore WatchedSemaphore
