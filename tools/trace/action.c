#include "action.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"

/* The actions that a trace may have. In the strings of required and optional arguments, each letter stands for one
 * argument: s and r the counts sent and received, S and R one such count for each rank, t and u their datatypes, > the
 * destination, < the source, # the tag, @ the root, f flops, z seconds, and _ a word that is ignored. */
const action_kind_t action_kinds[ACTION_KINDS] = {
    {"init", "", "_", DO_INIT, 0},
    {"finalize", "", "", DO_FINALIZE, 0},
    {"compute", "f", "", DO_COMPUTE, 0},
    {"sleep", "z", "", DO_SLEEP, 0},
    {"send", ">#s", "t", DO_SEND, 0},
    {"isend", ">#s", "t", DO_ISEND, 0},
    {"recv", "<#r", "u", DO_RECV, 0},
    {"irecv", "<#r", "u", DO_IRECV, 0},
    {"sendRecv", "s>r<", "tu", DO_SENDRECV, 0},
    {"test", "<>#", "", DO_TEST, 0},
    {"wait", "<>#", "", DO_WAIT, 0},
    {"waitall", "", "_", DO_WAITALL, 0},
    {"barrier", "", "", DO_COLLECTIVE, COMM_BARRIER},
    {"bcast", "s", "@t", DO_COLLECTIVE, COMM_BROADCAST},
    {"reduce", "sf", "@t", DO_COLLECTIVE, COMM_REDUCE},
    {"allreduce", "sf", "t", DO_COLLECTIVE, COMM_ALLREDUCE},
    {"gather", "sr", "@tu", DO_COLLECTIVE, COMM_GATHER},
    {"gatherv", "sR", "@tu", DO_COLLECTIVE, COMM_GATHERV},
    {"scatter", "sr", "@tu", DO_COLLECTIVE, COMM_SCATTER},
    {"scatterv", "Sr", "@tu", DO_COLLECTIVE, COMM_SCATTERV},
    {"allgather", "sr", "tu", DO_COLLECTIVE, COMM_ALLGATHER},
    {"allgatherv", "sR", "tu", DO_COLLECTIVE, COMM_ALLGATHERV},
    {"alltoall", "sr", "tu", DO_COLLECTIVE, COMM_ALLTOALL},
    {"alltoallv", "_S_R", "tu", DO_COLLECTIVE, COMM_ALLTOALLV},
    {"reducescatter", "Sf", "t", DO_COLLECTIVE, COMM_REDUCE_SCATTER},
    {"scan", "sf", "t", DO_COLLECTIVE, COMM_SENDRECV},
    {"exscan", "sf", "t", DO_COLLECTIVE, COMM_SENDRECV},
    {"comm_size", "", "___", DO_NOTHING, 0},
    {"comm_split", "", "___", DO_NOTHING, 0},
    {"comm_dup", "", "___", DO_NOTHING, 0},
    {"location", "", "___", DO_NOTHING, 0},
};

/* The bytes of each of SimGrid's datatypes on a 64-bit machine, by its number; 0 for those that hold no data. */
static const unsigned char type_bytes[] = {
    8,  4,  1,  2,  8,  4, 1,  8,  1, 1,  /* 0: DOUBLE to UNSIGNED_CHAR */
    2,  4,  8,  8,  16, 4, 1,  1,  2, 4,  /* 10: UNSIGNED_SHORT to INT32_T */
    8,  1,  2,  4,  8,  8, 16, 32, 8, 8,  /* 20: INT64_T to OFFSET */
    8,  16, 16, 8,  8,  8, 16, 16, 4, 4,  /* 30: FLOAT_INT to REAL4 */
    8,  16, 8,  16, 16, 4, 2,  4,  8, 16, /* 40: REAL8 to INTEGER16 */
    32, 1,  8,  16, 32, 0, 0,  1,  8, 8,  /* 50: LONG_DOUBLE_INT to COUNT */
};

/* Numbers with a special meaning in SimGrid's traces. SimGrid writes a source as UNDEFINED_RANK both for MPI_ANY_SOURCE
 * and for MPI_PROC_NULL. */
enum { UNDEFINED_RANK = -333, ANY_TAG = -444, ANY_SOURCE = -555, PROC_NULL = -666, DERIVED_TYPE = -1 };

typedef struct {
    action_reader_t *reader;
    action_t *action;
    char *rest;
    const char *word;
    size_t units[2]; /* bytes of an element received and sent; 0 for a derived datatype */
} parser_t;

#define refuse(parser, ...) text_fail(&(parser)->reader->file, __VA_ARGS__)

static const char *next_word(parser_t *parser)
{
    char *word = parser->rest + strspn(parser->rest, BLANKS);
    parser->rest = word + strcspn(word, BLANKS);
    if (*parser->rest)
        *parser->rest++ = '\0';
    return parser->word = word;
}

static size_t count_words(const char *text)
{
    size_t count = 0;
    for (text += strspn(text, BLANKS); *text; text += strspn(text, BLANKS), count++)
        text += strcspn(text, BLANKS);
    return count;
}

/* Reads the next word as a decimal number, and returns NaN if it isn't one. */
static double next_number(parser_t *parser)
{
    const char *word = next_word(parser);
    char *end = NULL;
    double number = strtod(word, &end);
    return end == word || *end || strpbrk(word, "xX") ? NAN : number;
}

static bool check_whole(parser_t *parser, const char *what, double number, double most)
{
    return (number >= 0 && number <= most && number == floor(number)) ||
           refuse(parser, "the %s of %s is '%.40s'; expected a whole number from 0 to %.0f", what,
                  parser->action->kind->name, parser->word, most);
}

static bool read_count(parser_t *parser, size_t *count)
{
    double number = next_number(parser);
    deed_t deed = parser->action->kind->deed;
    if (number == -1 && (deed == DO_RECV || deed == DO_IRECV))
        *count = ANY_SIZE;
    else if (check_whole(parser, "size", number, (double)LARGEST_MESSAGE))
        *count = (size_t)number;
    return !parser->reader->file.failed;
}

static bool read_counts(parser_t *parser, int side)
{
    size_t *counts = parser->action->blocks[side] = parser->reader->blocks + side * parser->reader->ranks;
    for (int rank = 0; rank < parser->reader->ranks; rank++)
        if (!read_count(parser, &counts[rank]))
            return false;
    return true;
}

static bool read_peer(parser_t *parser, int side)
{
    double number = next_number(parser);
    if (number == PROC_NULL || (number == UNDEFINED_RANK && side == SENDING))
        return true;
    if (number == UNDEFINED_RANK)
        return refuse(parser,
                      "the source of %s is %d, which SimGrid writes both for a wildcard (MPI_ANY_SOURCE) and for "
                      "MPI_PROC_NULL; latcomm has no wildcards, and MPI_PROC_NULL can be written as %d",
                      parser->action->kind->name, UNDEFINED_RANK, PROC_NULL);
    if (side == RECEIVING &&
        (number == ANY_SOURCE || number == -1 || strcasestr(parser->word, "any") || strcmp(parser->word, "*") == 0))
        return refuse(parser, "the source of %s is '%.40s', a wildcard (MPI_ANY_SOURCE); latcomm has no wildcards",
                      parser->action->kind->name, parser->word);
    if (!check_whole(parser, side == SENDING ? "destination" : "source", number, parser->reader->ranks - 1))
        return false;
    parser->action->peers[side] = (int)number;
    return true;
}

static bool read_whole(parser_t *parser, const char *what, double number, int most, int *value)
{
    if (!check_whole(parser, what, number, most))
        return false;
    *value = (int)number;
    return true;
}

static bool read_tag(parser_t *parser)
{
    double number = next_number(parser);
    if (number == ANY_TAG || number == -1 || strcasestr(parser->word, "any") || strcmp(parser->word, "*") == 0)
        return refuse(parser, "the tag of %s is '%.40s', a wildcard (MPI_ANY_TAG); latcomm has no wildcards",
                      parser->action->kind->name, parser->word);
    return read_whole(parser, "tag", number, INT32_MAX, &parser->action->tag);
}

static bool read_type(parser_t *parser, int side)
{
    double number = next_number(parser);
    int type = 0;
    if (number != DERIVED_TYPE && !read_whole(parser, "datatype", number, sizeof type_bytes - 1, &type))
        return false;
    if (!type_bytes[type])
        return refuse(parser, "SimGrid has no datatype %d of a known size", type);
    /* A line gives the datatype sent first. That also serves as the datatype received, unless a second one follows. */
    parser->units[side] = parser->units[RECEIVING] = number == DERIVED_TYPE ? 0 : type_bytes[type];
    return true;
}

static bool read_amount(parser_t *parser, const char *unit, double most)
{
    double amount = parser->action->amount = next_number(parser);
    return (amount >= 0 && amount <= most) || refuse(parser, "%s has '%.40s' %s; expected a number from 0 to %g",
                                                     parser->action->kind->name, parser->word, unit, most);
}

static bool read_argument(parser_t *parser, char letter)
{
    int side = strchr("sSt>", letter) ? SENDING : RECEIVING;
    switch (letter) {
    case 's':
    case 'r':
        return read_count(parser, &parser->action->bytes[side]);
    case 'S':
    case 'R':
        return read_counts(parser, side);
    case 't':
    case 'u':
        return read_type(parser, side);
    case '<':
    case '>':
        return read_peer(parser, side);
    case '#':
        return read_tag(parser);
    case '@':
        return read_whole(parser, "root", next_number(parser), parser->reader->ranks - 1, &parser->action->root);
    case 'f':
        return read_amount(parser, "flops", 1e24);
    case 'z':
        return read_amount(parser, "seconds", LONGEST_ACTION);
    default:
        return next_word(parser) != NULL;
    }
}

static bool read_arguments(parser_t *parser, const char *letters, size_t most)
{
    for (size_t i = 0; i < most && letters[i]; i++)
        if (!read_argument(parser, letters[i]))
            return false;
    return true;
}

/* Returns whether a gather or scatter line omits its received count. SimGrid omits that count if it is 0, and always
 * writes both datatypes: "gather COUNT ROOT TYPE TYPE". But four numbers could also mean "COUNT COUNT ROOT TYPE". A
 * file that still has the name that SimGrid gave it is taken to have the first form. In any other file, the first form
 * is chosen only if the numbers are plausible as a root and two datatypes. */
static bool lacks_received_count(const parser_t *parser, size_t words)
{
    comm_collective_kind_t kind = parser->action->kind->collective;
    if ((kind != COMM_GATHER && kind != COMM_SCATTER) || words != 4)
        return false;
    if (fnmatch("[0-9]*.[0-9]*_rank-[0-9]*.txt", basename(parser->reader->file.path), 0) == 0)
        return true;
    double numbers[4];
    char *text = parser->rest;
    for (int i = 0; i < 4; i++)
        numbers[i] = strtod(text, &text);
    bool are_types = numbers[2] == numbers[3] || numbers[2] == DERIVED_TYPE || numbers[3] == DERIVED_TYPE;
    return are_types && numbers[1] < parser->reader->ranks &&
           (numbers[0] != numbers[1] || numbers[2] < 0 || numbers[3] < 0 || numbers[0] == 0);
}

static bool read_all_arguments(parser_t *parser)
{
    const action_kind_t *kind = parser->action->kind;
    size_t words = count_words(parser->rest), ranks = (size_t)parser->reader->ranks, fewest = 0;
    for (const char *letter = kind->required; *letter; letter++)
        fewest += *letter == 'S' || *letter == 'R' ? ranks : 1;
    size_t most = fewest + strlen(kind->optional);
    if (lacks_received_count(parser, words))
        return read_arguments(parser, "s@tu", words);
    if (kind->collective == COMM_ALLGATHERV && words > most && words >= fewest + ranks && words <= fewest + ranks + 1)
        return read_arguments(parser, kind->required, SIZE_MAX) && /* displacements end the line */
               read_arguments(parser, kind->optional, words - fewest - ranks);
    if (words < fewest || words > most)
        return fewest == most
                   ? refuse(parser, "%s takes %zu arguments, but has %zu", kind->name, most, words)
                   : refuse(parser, "%s takes %zu to %zu arguments, but has %zu", kind->name, fewest, most, words);
    if (kind->deed == DO_INIT) /* as in SimGrid, an argument marks a trace that counts in doubles */
        parser->reader->default_unit = words ? sizeof(double) : 1;
    return read_arguments(parser, kind->required, SIZE_MAX) && read_arguments(parser, kind->optional, words - fewest);
}

static bool to_bytes(parser_t *parser, int side, size_t *count)
{
    if (*count && !parser->units[side])
        return refuse(parser, "%s has a derived datatype, whose size the trace doesn't give",
                      parser->action->kind->name);
    if (*count != ANY_SIZE)
        *count *= parser->units[side];
    return *count == ANY_SIZE || *count <= LARGEST_MESSAGE ||
           refuse(parser, "%zu bytes are over the limit of %zu", *count, LARGEST_MESSAGE);
}

/* Converts counts to bytes, and finds the size of this rank's own block. As in MPI, the arguments that only the root
 * uses are ignored on other ranks. */
static bool find_sizes(parser_t *parser)
{
    action_t *action = parser->action;
    comm_collective_kind_t kind = action->kind->collective;
    bool scatters = kind == COMM_SCATTER || kind == COMM_SCATTERV;
    bool is_rooted = scatters || kind == COMM_GATHER || kind == COMM_GATHERV;
    int own = scatters ? RECEIVING : SENDING, other = !own;
    if (is_rooted && action->rank != action->root) {
        action->bytes[other] = 0;
        action->blocks[other] = NULL;
    }
    for (int side = RECEIVING; side <= SENDING; side++) {
        if (!to_bytes(parser, side, &action->bytes[side]))
            return false;
        for (int rank = 0; action->blocks[side] && rank < parser->reader->ranks; rank++)
            if (!to_bytes(parser, side, &action->blocks[side][rank]))
                return false;
    }
    /* A root that uses MPI_IN_PLACE gives no size for its own block, so the size is taken from its other buffer. */
    action->block = action->blocks[other]              ? action->blocks[other][action->rank]
                    : is_rooted && !action->bytes[own] ? action->bytes[other]
                                                       : action->bytes[own];
    return true;
}

int rank_of_line(const char *line)
{
    char *end = NULL;
    long rank = isdigit((unsigned char)*line) ? strtol(line, &end, 10) : -1;
    if (rank < 0 || rank >= MOST_TRACE_RANKS || !isblank((unsigned char)*end))
        return -1;
    return end[strspn(end, BLANKS)] ? (int)rank : -1;
}

static bool parse(action_reader_t *reader, char *line, action_t *action)
{
    line[strcspn(line, "#")] = '\0';
    parser_t parser = {reader, action, line, "", {reader->default_unit, reader->default_unit}};
    *action = (action_t){.rank = rank_of_line(line), .peers = {COMM_NO_RANK, COMM_NO_RANK}};
    if (action->rank < 0 || action->rank >= reader->ranks)
        return refuse(&parser, "expected a rank from 0 to %d and an action, but found '%.60s'", reader->ranks - 1,
                      line);
    next_word(&parser);
    const char *name = next_word(&parser);
    for (int i = 0; i < ACTION_KINDS && !action->kind; i++)
        if (strcasecmp(name, action_kinds[i].name) == 0)
            action->kind = &action_kinds[i];
    if (!action->kind)
        return refuse(&parser, "there is no action '%.40s' among those that SimGrid and latcomm can replay", name);
    return read_all_arguments(&parser) && find_sizes(&parser);
}

bool actions_next(action_reader_t *reader, int rank, action_t *action)
{
    for (char *line; (line = text_next(&reader->file));)
        if (rank < 0 || rank_of_line(line) == rank)
            return parse(reader, line, action);
    return false;
}

bool actions_open(action_reader_t *reader, const char *path, int ranks, fault_t *fault)
{
    *reader = (action_reader_t){.ranks = ranks, .default_unit = 1};
    if (!text_open(&reader->file, path, fault))
        return false;
    reader->blocks = malloc(2 * (size_t)ranks * sizeof *reader->blocks);
    return reader->blocks || text_fail(&reader->file, "out of memory");
}

void actions_close(action_reader_t *reader)
{
    text_close(&reader->file);
    free(reader->blocks);
    reader->blocks = NULL;
}
