//! Gives memory back to the system once a server or an agent has gone quiet.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Processor time: the most between two looks that is quiet, and the least that leaves much behind.
const QUIET: Duration = Duration::from_millis(10);
const BUSY: Duration = Duration::from_millis(500);

pub async fn give_back_when_quiet() {
    let (mut at_last_look, mut due_at) = (Duration::ZERO, Duration::ZERO);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let used = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        if used - std::mem::replace(&mut at_last_look, used) < QUIET && used >= due_at {
            due_at = used + BUSY;
            give_back();
        }
    }
}

fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it may be called at any time, and releases only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
    // SAFETY: the callback has the signature and the effects that the function allows.
    unsafe { libc::dl_iterate_phdr(Some(unmap_constant_pages), std::ptr::null_mut()) };
}

/// Most of the program's pages that a process has mapped ran once, to start it or to compile a
/// plugin, or only lie beside such code. They stay in the system's file cache, which is then free
/// to drop them first, and those in use are mapped again from there.
unsafe extern "C" fn unmap_constant_pages(
    program: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut libc::c_void,
) -> libc::c_int {
    // SAFETY: the loader describes an object that stays loaded. A segment that was never writable
    // is the same as its file, and only pages that lie wholly within one are given up.
    unsafe {
        let (program, page) = (&*program, libc::sysconf(libc::_SC_PAGESIZE) as usize);
        for segment in std::slice::from_raw_parts(program.dlpi_phdr, program.dlpi_phnum.into()) {
            let start = (program.dlpi_addr + segment.p_vaddr) as usize;
            let end = (start + segment.p_filesz as usize) / page * page;
            let start = start.next_multiple_of(page);
            if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0 && start < end {
                libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED);
            }
        }
    }
    // The first object is the program. Libraries are shared with other processes.
    1
}
