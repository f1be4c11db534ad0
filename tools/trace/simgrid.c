/* Running SimGrid. Its smpirun splits arguments at blanks, which a path may contain. So smpirun is run inside
 * model->directory, and is given only the names of files there. */
#include "output.h"
#include "predict.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    char text[PATH_MAX];
} path_t;

/* Returns the name of one of a point's files, such as "64.trace". Each number of ranks has its own files. */
static path_t name_of(const point_t *point, const char *suffix)
{
    path_t name;
    snprintf(name.text, sizeof name.text, "%d.%s", point->ranks, suffix);
    return name;
}

static path_t path_of(const model_t *model, const point_t *point, const char *suffix)
{
    path_t path;
    snprintf(path.text, sizeof path.text, "%s/%d.%s", model->directory, point->ranks, suffix);
    return path;
}

typedef bool writer_t(model_t *model, const point_t *point, FILE *file);

static bool write_file(model_t *model, const point_t *point, const char *suffix, writer_t *writer)
{
    path_t path = path_of(model, point, suffix);
    FILE *file = fopen(path.text, "we");
    if (!file)
        return fail(&model->fault, "%s: %s", path.text, strerror(errno));
    bool is_well = writer(model, point, file);
    return close_written(file, path.text, &model->fault) && is_well;
}

/* Writes SimGrid's description of the machine. All hosts are linked to one switch that never blocks. Each host also has
 * a link to itself, which stands for its shared memory. */
static bool write_platform(model_t *model, const point_t *point, FILE *file)
{
    const machine_t *machine = &model->machine;
    int cores = ranks_on_first_host(model, point);
    fputs("<?xml version='1.0'?>\n<!DOCTYPE platform SYSTEM \"https://simgrid.org/simgrid.dtd\">\n"
          "<platform version=\"4.1\">\n"
          /* Turn off SimGrid's corrections for TCP, since the machine's numbers are measured ones. */
          "<config>\n"
          "<prop id=\"network/TCP-gamma\" value=\"0\"/>\n<prop id=\"network/crosstraffic\" value=\"0\"/>\n"
          "</config>\n<zone id=\"machine\" routing=\"DijkstraCache\">\n",
          file);
    for (int host = 0; host < point->hosts; host++)
        fprintf(file, "<host id=\"host%d\" speed=\"%.17gf\" core=\"%d\"/>\n", host, machine->flops, cores);
    fputs("<router id=\"switch\"/>\n", file);
    for (int host = 0; host < point->hosts; host++)
        fprintf(file,
                "<link id=\"network%d\" bandwidth=\"%.17gBps\" latency=\"%.17gs\" sharing_policy=\"SPLITDUPLEX\"/>\n"
                "<link id=\"memory%d\" bandwidth=\"%.17gBps\" latency=\"%.17gs\"/>\n",
                host, machine->bandwidth, machine->latency / 2, host, machine->host_bandwidth * cores,
                machine->host_latency);
    for (int host = 0; host < point->hosts; host++)
        fprintf(file,
                "<route src=\"host%d\" dst=\"switch\"><link_ctn id=\"network%d\" direction=\"UP\"/></route>\n"
                "<route src=\"host%d\" dst=\"host%d\" symmetrical=\"NO\"><link_ctn id=\"memory%d\"/></route>\n",
                host, host, host, host, host);
    fputs("</zone>\n</platform>\n", file);
    return true;
}

static bool write_trace(model_t *model, const point_t *point, FILE *file)
{
    return write_iterations(model, point, true, file);
}

static bool write_computing(model_t *model, const point_t *point, FILE *file)
{
    return write_iterations(model, point, false, file);
}

/* Writes a trace that does nothing, with one rank for each host. SimGrid logs where it puts each rank, which gives the
 * names of a platform's hosts. */
static bool write_idling(model_t *model, const point_t *point, FILE *file)
{
    (void)model;
    for (int rank = 0; rank < point->hosts; rank++)
        fprintf(file, "%d init\n%d finalize\n", rank, rank);
    return true;
}

static bool write_list(model_t *model, const point_t *point, const char *suffix)
{
    path_t path = path_of(model, point, "list");
    FILE *file = fopen(path.text, "we");
    if (!file)
        return fail(&model->fault, "%s: %s", path.text, strerror(errno));
    fprintf(file, "%s\n", name_of(point, suffix).text);
    return close_written(file, path.text, &model->fault);
}

/* This process blocks SIGINT while it has files to remove, but SimGrid must end on Ctrl-C at once. */
static int spawn_unblocked(const posix_spawn_file_actions_t *actions, char *const *arguments, pid_t *child)
{
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    if (!(error = posix_spawnattr_setsigmask(&attributes, &none)) &&
        !(error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK)))
        error = posix_spawnp(child, arguments[0], actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int spawn(const model_t *model, const char *log, char *const *arguments, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    if (!(error = posix_spawn_file_actions_addchdir_np(&actions, model->directory)) &&
        !(error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)) &&
        !(error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0666)) &&
        !(error = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO)))
        error = spawn_unblocked(&actions, arguments, child);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool run_smpirun(model_t *model, const point_t *point, int ranks, bool has_hostfile)
{
    path_t list = name_of(point, "list"), platform = name_of(point, "xml"), hosts = name_of(point, "hosts");
    char count[16];
    snprintf(count, sizeof count, "%d", ranks);
    char *arguments[] = {"smpirun",
                         "-np",
                         count,
                         "-platform",
                         platform.text,
                         "-replay",
                         list.text,
                         "-no-privatize",
                         "--log=root.fmt:%.12r%e%m%n",
                         "--log=xbt_cfg.thres:warning",
                         "--cfg=contexts/stack-size:256",
                         "--cfg=smpi/allreduce:rdb",
                         model->machine.platform ? "-foreground" : "--cfg=network/model:CM02",
                         has_hostfile ? "-hostfile" : "-map",
                         has_hostfile ? hosts.text : NULL,
                         NULL};
    sigset_t waiting;
    if (sigpending(&waiting) == 0 && sigismember(&waiting, SIGINT))
        return fail(&model->fault, "interrupted");
    setenv("TMPDIR", ".", 1);
    pid_t child = 0;
    int error = spawn(model, name_of(point, "log").text, arguments, &child), status = 0;
    if (error)
        return fail(&model->fault,
                    "SimGrid's smpirun can't be started: %s. This command alone needs SimGrid (Debian: libsimgrid-dev)",
                    strerror(error));
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    return true; /* the log tells how it went, since a deadlock ends with status 0 */
}

/* Runs SimGrid on the point's trace with this suffix, and sets *seconds to the simulated time. */
static bool replay(model_t *model, const point_t *point, const char *suffix, int ranks, bool has_hostfile,
                   double *seconds)
{
    if (!write_list(model, point, suffix) || !run_smpirun(model, point, ranks, has_hostfile))
        return false;
    path_t path = path_of(model, point, "log");
    text_file_t log;
    char said[800] = "";
    bool has_ended = false;
    text_open(&log, path.text, &model->fault);
    for (const char *line; !has_ended && (line = text_next(&log));) {
        has_ended = strstr(line, " Simulation time ") != NULL;
        *seconds = strtod(line, NULL);
        if (!strstr(line, "smpi/host-speed") && !strstr(line, "] -> "))
            snprintf(said + strlen(said), sizeof said - strlen(said), "\n  %s", line);
    }
    text_close(&log);
    return has_ended || fail(&model->fault, "SimGrid failed on %d ranks:%s", point->ranks, said);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Reads the names of the first point->hosts hosts from the user's host file. Without one, it takes them from SimGrid's
 * log of an idle run on the platform, and sorts them. */
static bool read_host_names(model_t *model, const point_t *point, char **names)
{
    const machine_t *machine = &model->machine;
    double seconds = 0;
    if (!machine->hostfile && !(write_file(model, point, "idle", write_idling) &&
                                replay(model, point, "idle", point->hosts, false, &seconds)))
        return false;
    path_t log = path_of(model, point, "log");
    text_file_t file;
    int count = 0;
    text_open(&file, machine->hostfile ? machine->hostfile : log.text, &model->fault);
    for (char *line; count < point->hosts && (line = text_next(&file));) {
        char *name = machine->hostfile ? line : strstr(line, "] -> ");
        if (!name)
            continue;
        name += machine->hostfile ? 0 : strlen("] -> ");
        bool is_new = true;
        name[strcspn(name, machine->hostfile ? ": \t" : "")] = '\0';
        for (int i = 0; i < count && is_new; i++)
            is_new = strcmp(names[i], name) != 0;
        if (is_new && (names[count] = strdup(name)))
            count++;
        else if (is_new)
            text_set_fault(&file, "out of memory");
    }
    text_close(&file);
    if (file.failed)
        return false;
    if (!machine->hostfile)
        qsort(names, (size_t)count, sizeof *names, by_name);
    return count == point->hosts ||
           fail(&model->fault, "%d ranks need %d hosts, but %s has %d", point->ranks, point->hosts,
                machine->hostfile ? machine->hostfile : machine->platform, count);
}

static bool write_hosts(model_t *model, const point_t *point, FILE *file)
{
    char **names = calloc((size_t)point->hosts, sizeof *names);
    if (!names)
        return fail(&model->fault, "out of memory");
    bool is_well = !model->machine.platform || read_host_names(model, point, names);
    for (int rank = 0; is_well && rank < point->ranks; rank++) {
        int host = rank / model->job.ranks_per_host;
        if (names[host])
            fprintf(file, "%s\n", names[host]);
        else
            fprintf(file, "host%d\n", host);
    }
    for (int host = 0; host < point->hosts; host++)
        free(names[host]);
    free(names);
    return is_well;
}

static bool link_platform(model_t *model, const point_t *point)
{
    path_t target, link = path_of(model, point, "xml");
    /* The file is opened here only to check it, since SimGrid's error would name the symbolic link, not the user's
     * file. */
    text_file_t file;
    bool is_readable = text_open(&file, model->machine.platform, &model->fault);
    text_close(&file);
    if (!is_readable)
        return false;
    return (realpath(model->machine.platform, target.text) && symlink(target.text, link.text) == 0) ||
           fail(&model->fault, "%s: %s", model->machine.platform, strerror(errno));
}

bool simulate(model_t *model, point_t *point)
{
    bool is_well =
        (model->machine.platform ? link_platform(model, point) : write_file(model, point, "xml", write_platform)) &&
        write_file(model, point, "hosts", write_hosts) && write_file(model, point, "compute", write_computing) &&
        replay(model, point, "compute", ranks_on_first_host(model, point), true, &point->computing) &&
        write_file(model, point, "trace", write_trace) &&
        replay(model, point, "trace", point->ranks, true, &point->seconds);
    point->seconds /= model->iterations;
    point->computing /= model->iterations;
    return is_well;
}
