/* Preloaded to make a disk slow: each sync takes DELAY_US longer, and adds one byte to the file $SYNC_TALLY. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    int tally = open(getenv("SYNC_TALLY"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (write(tally, ".", 1) != 1) abort();
    close(tally);
    usleep(DELAY_US);
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return slowly(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return slowly(SYS_fdatasync, descriptor); }
