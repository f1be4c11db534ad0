/* usage: qmp_cases [CASE [ARGUMENT...]]
 * With QMP_CASES_THREADED set it requires QMP_THREAD_MULTIPLE, as QDP++ does. */
#include "cases.h"

#ifdef QMP_LATCOMM
#define IS_LATCOMM true
#else
#define IS_LATCOMM false
#endif

enum { MOST_CASES = 100 };

static struct {
    const char *name;
    void (*run)(void);
    case_kind_t kind;
} cases[MOST_CASES];
static int case_count;
static const char *current = "main";

int node, nodes, next, previous;
QMP_comm_t first_default;
QMP_thread_level_t thread_level;
char **arguments;

void register_case(const char *name, void (*run)(void), case_kind_t kind)
{
    CHECK(case_count < MOST_CASES);
    cases[case_count].name = name;
    cases[case_count].run = run;
    cases[case_count++].kind = kind;
}

void fail_case(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s failed on node %d: %s\n", file, line, current, node, condition);
    if (QMP_is_initialized())
        QMP_abort(3);
    exit(3);
}

unsigned char pattern_at(size_t index, int seed)
{
    return (unsigned char)(index + (index >> 8) * 7 + (index >> 29) + (size_t)seed * 37);
}

unsigned char *patterned(size_t bytes, int seed)
{
    unsigned char *data = malloc(bytes + 1);
    CHECK(data);
    for (size_t i = 0; i < bytes; i++)
        data[i] = pattern_at(i, seed);
    return data;
}

bool has_pattern(const unsigned char *data, size_t bytes, int seed)
{
    unsigned char difference = 0;
    for (size_t i = 0; i < bytes; i++)
        difference |= data[i] ^ pattern_at(i, seed);
    return !difference;
}

void pass_on(QMP_msgmem_t send, QMP_msgmem_t recv)
{
    QMP_msghandle_t handles[] = {QMP_declare_receive_from(recv, previous, 0), QMP_declare_send_to(send, next, 0)};
    OK(QMP_start(handles[0]));
    OK(QMP_start(handles[1]));
    OK(QMP_wait_all(handles, 2));
    QMP_free_msghandle(handles[0]);
    QMP_free_msghandle(handles[1]);
    QMP_free_msgmem(send);
    QMP_free_msgmem(recv);
}

static void run_case(int index)
{
    QMP_comm_t fresh = NULL;
    current = cases[index].name;
    OK(QMP_comm_split(first_default, 0, 0, &fresh));
    OK(QMP_comm_set_default(fresh));
    cases[index].run();
    OK(QMP_comm_set_default(first_default));
    OK(QMP_comm_free(fresh));
}

int main(int argc, char **argv)
{
    bool threads = getenv("QMP_CASES_THREADED");
    CHECK(!QMP_is_initialized());
    OK(QMP_init_msg_passing(&argc, &argv, threads ? QMP_THREAD_MULTIPLE : QMP_THREAD_SINGLE, &thread_level));
    CHECK(QMP_is_initialized() && !argv[argc]);
    arguments = argv + (argc > 1 ? 2 : 1);
    first_default = QMP_comm_get_default();
    node = QMP_get_node_number();
    nodes = QMP_get_number_of_nodes();
    next = (node + 1) % nodes;
    previous = (node + nodes - 1) % nodes;

    int passed = 0;
    for (int i = 0; i < case_count; i++) {
        if (argc > 1 ? strcmp(argv[1], cases[i].name) != 0 : cases[i].kind == ALONE)
            continue;
        if (cases[i].kind != DIFFERENCE || IS_LATCOMM) {
            run_case(i);
            passed++;
        } else if (node == 0) {
            printf("skipped %s: the real QMP differs here, as docs/qmp.md says\n", cases[i].name);
        }
    }
    CHECK(passed > 0);
    if (node == 0)
        printf("%d cases passed on %d nodes of %s QMP %s\n", passed, nodes, IS_LATCOMM ? "latcomm's" : "the real",
               QMP_version_str());
    QMP_finalize_msg_passing();
    CHECK(!QMP_is_initialized());
    return 0;
}
