/* Sets the C library's time of day back, in each process of one rerun.

   Only Python's own clocks can be pinned. So one rerun is after the recorded run and one is before it, and what they
   agree on did not change in between, even if it came from the time in SQLite or in another program. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

static long seconds_back;

__attribute__((constructor)) static void read_how_far(void) {
    FILE *file = fopen("/tmp/.recorder/seconds-back", "re");
    if (file && fscanf(file, "%ld", &seconds_back) != 1)
        seconds_back = 0;
    if (file)
        fclose(file);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real)
        real = dlsym(RTLD_NEXT, "clock_gettime");
    int failed = real(clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI))
        now->tv_sec -= seconds_back;
    return failed;
}

/* Under another name, since its declaration differs between versions of the C library. */
int time_of_day(struct timeval *told, void *zone) __asm__("gettimeofday");
int time_of_day(struct timeval *told, void *zone) {
    struct timespec now;
    int failed = clock_gettime(CLOCK_REALTIME, &now);
    if (told)
        *told = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return failed;
}

int timespec_get(struct timespec *now, int base) { return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, now); }

/* The waits of `multiprocessing` end at a time of day, which the kernel reads from the true clock. */
int sem_timedwait(sem_t *semaphore, const struct timespec *until) {
    static int (*real)(sem_t *, const struct timespec *);
    if (!real)
        real = dlsym(RTLD_NEXT, "sem_timedwait");
    return real(semaphore, &(struct timespec){until->tv_sec + seconds_back, until->tv_nsec});
}

clock_t times(struct tms *used) {
    static clock_t (*real)(struct tms *);
    if (!real)
        real = dlsym(RTLD_NEXT, "times");
    return real(used) - seconds_back * sysconf(_SC_CLK_TCK);
}

time_t time(time_t *told) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return told ? (*told = now.tv_sec) : now.tv_sec;
}
