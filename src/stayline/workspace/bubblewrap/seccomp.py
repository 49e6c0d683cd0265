"""The system calls that a workspace may not make: those that ordinary programs do without."""

import errno
import os
from functools import cache

from stayline.protocol.errors import Unsupported

_DENIED = """
    acct add_key bpf chroot clock_adjtime clock_settime delete_module fanotify_init finit_module
    fsconfig fsmount fsopen fspick init_module io_uring_enter io_uring_register io_uring_setup
    ioperm iopl kcmp kexec_file_load kexec_load keyctl lookup_dcookie mount mount_setattr
    move_mount open_by_handle_at open_tree perf_event_open pidfd_getfd pivot_root process_madvise
    process_vm_readv process_vm_writev ptrace quotactl quotactl_fd reboot request_key setns
    settimeofday swapoff swapon syslog umount2 unshare uselib userfaultfd vhangup
"""
_CLONE_NEWUSER = 0x10000000
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_INT = 0xFFFFFFFF  # The kernel ignores the rest of an int argument, so the filter must too.


@cache
def program() -> bytes:
    try:
        import pyseccomp as seccomp
    except (ImportError, RuntimeError, OSError):
        raise Unsupported("Workspaces need libseccomp: apt install libseccomp2") from None

    rules, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for name in _DENIED.split():
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(refuse, name)
    rules.add_rule(refuse, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, *[_CLONE_NEWUSER] * 2))
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")  # Its flags cannot be inspected.
    for request in (_TIOCSTI, _TIOCLINUX):
        rules.add_rule(refuse, "ioctl", seccomp.Arg(1, seccomp.MASKED_EQ, _INT, request))
    # Some families, such as vsock, are not held in by a network namespace.
    no_family = seccomp.ERRNO(errno.EAFNOSUPPORT)
    for family in set(range(_AF_NETLINK)) - {_AF_UNIX, _AF_INET, _AF_INET6}:
        rules.add_rule(no_family, "socket", seccomp.Arg(0, seccomp.EQ, family))
    rules.add_rule(no_family, "socket", seccomp.Arg(0, seccomp.GT, _AF_NETLINK))
    with os.fdopen(os.memfd_create("seccomp"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
