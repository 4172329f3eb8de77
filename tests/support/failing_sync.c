/* For LD_PRELOAD: every sync of the journal's log fails, as on a dying card. */
#include <errno.h>
int fdatasync(int descriptor) { errno = EIO; return -1; }
