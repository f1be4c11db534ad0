#include "arguments.h"

#include <criterion/criterion.h>
#include <string.h>

Test(arguments, reads_lists_however_they_are_separated)
{
    const char *texts[] = {"2,16,1,1", "2x16x1x1", "2X16X1X1", " 2, 16 ,1,\t1\r\n", "2 16 1 1", "2 x 16 x 01 x 1"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        argument_error_t error;
        int values[6] = {0}, count = 0;
        cr_assert(parse_list("--grid", texts[i], 1, 6, values, &count, &error), "%s", texts[i]);
        cr_assert_eq(count, 4);
        cr_assert_arr_eq(values, ((int[]){2, 16, 1, 1, 0, 0}), sizeof values);
    }
}

Test(arguments, names_what_is_wrong_with_a_list)
{
    const char *texts[] = {"",        "2,2,1",    "2,2,1,1,1", "2,,1,1",           "2,2,1,1,",
                           "0x2x1x1", "-2,2,1,1", "2.5,2,1,1", "2,2,1,4294967297", "2+2+1+1"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        argument_error_t error;
        int values[4];
        cr_assert_not(parse_list("--grid", texts[i], 4, 4, values, NULL, &error), "%s", texts[i]);
        cr_assert(strstr(error.text, "--grid") && strstr(error.text, texts[i]) &&
                  strstr(error.text, "4 whole numbers"));
    }
}

Test(arguments, reads_whole_numbers)
{
    argument_error_t error;
    int value = 0;
    cr_assert(parse_int("-n", " 010 ", 0, 10, &value, &error) && value == 10);
    cr_assert(parse_int("-n", "1E5", 0, 100000, &value, &error) && value == 100000);
    cr_assert(parse_int("-n", "-3", -3, 0, &value, &error) && value == -3);
    const char *bad[] = {"", "11", "-1", "1.5", "4x", "1e", "1e-1", "1e99", "4294967297", "-+0"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        cr_assert_not(parse_int("-n", bad[i], 0, 10, &value, &error), "%s", bad[i]);
        cr_assert(strstr(error.text, "from 0 to 10"));
    }
    uint64_t seed = 0;
    cr_assert(parse_uint64("--seed", "18446744073709551615", &seed, &error) && seed == UINT64_MAX);
    cr_assert_not(parse_uint64("--seed", "18446744073709551616", &seed, &error));
    cr_assert_not(parse_uint64("--seed", "-1", &seed, &error));
}

Test(arguments, reads_finite_numbers)
{
    argument_error_t error;
    double value = 0;
    cr_assert(parse_double("--kappa", " .125\r", &value, &error) && value == 0.125);
    const char *bad[] = {"", "0,125", "nan", "inf", "1e999", "0.1k"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        cr_assert_not(parse_double("--kappa", bad[i], &value, &error), "%s", bad[i]);
}

Test(arguments, reads_choices_in_any_letter_case)
{
    const char *const names[] = {"on", "online", "off", NULL};
    argument_error_t error;
    int index = -1;
    cr_assert(parse_choice("--mode", "OnLine ", names, &index, &error) && index == 1);
    cr_assert_not(parse_choice("--mode", "o", names, &index, &error));
    cr_assert_str_eq(error.text, "--mode 'o': expected on, online or off");
}
