/* The scaling plot: time per iteration against ranks, both logarithmic. */
#include "output.h"
#include "predict.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 640, HEIGHT = 420, LEFT = 80, RIGHT = 600, TOP = 60, BOTTOM = 360 };

typedef struct {
    double ranks[2], decades[2]; /* logarithms, at the two ends of each axis */
} frame_t;

static double ideal_seconds(const point_t *point)
{
    return point->seconds * point->efficiency;
}

static frame_t frame_of(const point_t *points, int count)
{
    frame_t frame = {{log2(points[0].ranks) - 0.4, log2(points[count - 1].ranks) + 0.4}, {INFINITY, -INFINITY}};
    for (int i = 0; i < count; i++) {
        frame.decades[0] = fmin(frame.decades[0], floor(log10(fmin(points[i].seconds, ideal_seconds(&points[i])))));
        frame.decades[1] = fmax(frame.decades[1], floor(log10(fmax(points[i].seconds, ideal_seconds(&points[i])))) + 1);
    }
    return frame;
}

static double x_of(const frame_t *frame, int ranks)
{
    return LEFT + (RIGHT - LEFT) * (log2(ranks) - frame->ranks[0]) / (frame->ranks[1] - frame->ranks[0]);
}

static double y_of(const frame_t *frame, double seconds)
{
    return BOTTOM - (BOTTOM - TOP) * (log10(seconds) - frame->decades[0]) / (frame->decades[1] - frame->decades[0]);
}

/* A file's name may be in any encoding, so only its ASCII is kept. */
static void write_escaped(const char *text, FILE *file)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(file, "&#%d;", *text);
        else
            fputc((unsigned char)*text < ' ' || (unsigned char)*text > '~' ? '?' : *text, file);
    }
}

static void write_title(const model_t *model, FILE *file)
{
    fprintf(file, "<text x='%d' y='24' font-size='15'>Simulated: ", WIDTH / 2);
    for (int d = 0; d < model->job.ndim; d++)
        fprintf(file, d ? "x%d" : "%d", model->job.lattice[d]);
    fprintf(file, " sites, %d ranks per host%s", model->job.ranks_per_host, model->machine.platform ? ", " : "");
    write_escaped(model->machine.platform ? basename(model->machine.platform) : "", file);
    fprintf(file, "</text>\n<text x='%d' y='44'>Dashed: perfect scaling. Labels: parallel efficiency.</text>\n",
            WIDTH / 2);
}

static void write_axes(const frame_t *frame, FILE *file)
{
    for (int decade = (int)frame->decades[0]; decade <= (int)frame->decades[1]; decade++) {
        double y = y_of(frame, pow(10, decade));
        fprintf(file, "<path d='M%d %.1fH%d' stroke='#ddd'/><text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT,
                y, RIGHT, LEFT - 8, y + 4, pow(10, decade));
    }
    fprintf(file, "<path d='M%d %dV%dH%d' fill='none' stroke='black'/>\n<text x='%d' y='%d'>ranks</text>\n", LEFT, TOP,
            BOTTOM, RIGHT, (LEFT + RIGHT) / 2, BOTTOM + 44);
    fprintf(file, "<text transform='translate(20 %d) rotate(-90)'>seconds per iteration</text>\n", (TOP + BOTTOM) / 2);
}

static void write_curves(const frame_t *frame, const point_t *points, int count, FILE *file)
{
    for (int is_ideal = 1; is_ideal >= 0; is_ideal--) {
        fprintf(file, "<polyline fill='none' %s points='",
                is_ideal ? "stroke='#888' stroke-dasharray='5 4'" : "stroke='#1f66ad' stroke-width='2'");
        for (int i = 0; i < count; i++)
            fprintf(file, "%.1f,%.1f ", x_of(frame, points[i].ranks),
                    y_of(frame, is_ideal ? ideal_seconds(&points[i]) : points[i].seconds));
        fputs("'/>\n", file);
    }
    for (int i = 0; i < count; i++) {
        double x = x_of(frame, points[i].ranks), y = y_of(frame, points[i].seconds);
        fprintf(file,
                "<circle cx='%.1f' cy='%.1f' r='4' fill='#1f66ad'/><text x='%.1f' y='%.1f'>%.0f%%</text>"
                "<text x='%.1f' y='%d'>%d</text>\n",
                x, y, x + 10, y - 10, 100 * points[i].efficiency, x, BOTTOM + 20, points[i].ranks);
    }
}

bool write_plot(model_t *model, const point_t *points, int count, const char *path)
{
    output_file_t output;
    FILE *file = output_open(&output, path, &model->fault);
    if (!file)
        return false;
    frame_t frame = frame_of(points, count);
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='12' "
            "text-anchor='middle'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, HEIGHT);
    write_title(model, file);
    write_axes(&frame, file);
    write_curves(&frame, points, count, file);
    fputs("</svg>\n", file);
    return output_close(&output, file, true, &model->fault);
}
