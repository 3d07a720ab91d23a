//! Takes system calls away from a command, as an old kernel or a container would.

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

/// Makes these system calls fail with `ENOSYS` in `command` and all its descendants.
pub fn without_system_calls<'a>(command: &'a mut Command, numbers: &[i64]) -> &'a mut Command {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let fail = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0);
    // The number of the call is the first word of what a filter is given.
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    steps.extend(
        numbers.iter().flat_map(|&it| [step(BPF_JMP | BPF_JEQ | BPF_K, it as u32, 1), fail]),
    );
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
    // SAFETY: `prctl` is async-signal-safe, and the filter is valid for reads.
    unsafe {
        command.pre_exec(move || {
            let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64);
            match libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &filter) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        })
    }
}
