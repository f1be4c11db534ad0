#include "statistics.h"

#include <math.h>

enum { WINDOW_IN_TIMES = 6 };

static double autocovariance(const double *samples, int count, double mean, int lag)
{
    double sum = 0;
    for (int i = 0; i + lag < count; i++)
        sum += (samples[i] - mean) * (samples[i + lag] - mean);
    return sum / (count - lag);
}

estimate_t estimate_mean(const double *samples, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += samples[i];
    double mean = sum / count, variance = autocovariance(samples, count, mean, 0), time = 0.5;

    /* Madras and Sokal's window: far lags add only noise. So does all from the first lag that isn't positive, and
     * stopping there keeps a short chain from reporting too small an error. */
    for (int lag = 1; lag < count / 2 && lag <= WINDOW_IN_TIMES * time; lag++) {
        double covariance = autocovariance(samples, count, mean, lag);
        if (covariance <= 0)
            break;
        time += covariance / variance;
    }
    return (estimate_t){mean, count > 1 ? sqrt(2 * time * variance / (count - 1)) : INFINITY, time};
}
