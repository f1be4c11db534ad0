/* Exact sums: see exact.h. To add them up over ranks, use communicator::allreduce or communicator::sum. */
#ifndef COMM_EXACT_HPP
#define COMM_EXACT_HPP

#include "types.hpp"

namespace latcomm
{

namespace detail
{

/* Returns a span that views `data` as floats or doubles. A complex number counts as two. */
template <class Data> auto reals(const Data &data)
{
    auto given = numbers(data);
    constexpr comm_type_t type = type_of<element_t<const Data>>;
    constexpr bool is_float = type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT;
    static_assert(is_float || type == COMM_DOUBLE || type == COMM_COMPLEX_DOUBLE, "terms are floats or doubles");
    using real = std::conditional_t<is_float, float, double>;
    return span<const real>(reinterpret_cast<const real *>(given.data()),
                            given.size() * parts_in<decltype(*given.data()), real>);
}

/* Returns the function `wide` if the terms are doubles, and `narrow` if they are floats. */
template <class Real, class OfDouble, class OfFloat> auto for_precision(span<const Real>, OfDouble wide, OfFloat narrow)
{
    if constexpr (std::is_same_v<Real, double>)
        return wide;
    else
        return narrow;
}

} // namespace detail

/* A sum that is rounded only when its value is asked for, so the order of the terms has no effect. It starts at 0, and
 * may be copied. Arrays are contiguous containers of real or complex floats or doubles. */
class exact_sum
{
  public:
    exact_sum &operator+=(double term)
    {
        check(comm_exact_add(&sum_, term));
        return *this;
    }

    exact_sum &operator+=(const exact_sum &other)
    {
        check(comm_exact_merge(&sum_, &other.sum_));
        return *this;
    }

    template <class Data> exact_sum &add(const Data &terms)
    {
        constexpr comm_type_t type = type_of<detail::element_t<const Data>>;
        static_assert(type != COMM_COMPLEX_FLOAT && type != COMM_COMPLEX_DOUBLE,
                      "real and imaginary parts need a sum each; use add_strided");
        auto x = detail::reals(terms);
        check(detail::for_precision(x, comm_exact_add_array, comm_exact_add_array_float)(&sum_, x.data(), x.size()));
        return *this;
    }

    /* Adds the `count` terms first[i * stride]. */
    template <class Real> exact_sum &add_strided(const Real *first, std::size_t count, std::ptrdiff_t stride)
    {
        auto add = detail::for_precision(span(first, count), comm_exact_add_strided, comm_exact_add_strided_float);
        check(add(&sum_, first, count, stride));
        return *this;
    }

    template <class Data> exact_sum &add_norm2(const Data &terms)
    {
        auto x = detail::reals(terms);
        check(detail::for_precision(x, comm_exact_add_norm2, comm_exact_add_norm2_float)(&sum_, x.data(), x.size()));
        return *this;
    }

    /* add_dot adds the real part of conj(left)·right, and add_dot_imag adds its imaginary part. */
    template <class Left, class Right> exact_sum &add_dot(const Left &left, const Right &right)
    {
        return add_products("add_dot", left, right, comm_exact_add_dot, comm_exact_add_dot_float);
    }

    template <class Left, class Right> exact_sum &add_dot_imag(const Left &left, const Right &right)
    {
        return add_products("add_dot_imag", left, right, comm_exact_add_dot_imag, comm_exact_add_dot_imag_float);
    }

    void clear()
    {
        check(comm_exact_clear(&sum_));
    }

    /* Returns the sum, rounded once to a double or a float. */
    template <class Real = double> Real value() const noexcept
    {
        static_assert(std::is_same_v<Real, double> || std::is_same_v<Real, float>, "it rounds to float or double");
        if constexpr (std::is_same_v<Real, double>)
            return comm_exact_double(&sum_);
        else
            return comm_exact_float(&sum_);
    }

    comm_exact_t *get() noexcept
    {
        return &sum_;
    }

  private:
    template <class Left, class Right, class OfDouble, class OfFloat>
    exact_sum &add_products(const char *call, const Left &left, const Right &right, OfDouble wide, OfFloat narrow)
    {
        auto x = detail::reals(left), y = detail::reals(right);
        if (x.size() != y.size())
            detail::raise(
                comm_fail(COMM_ERR_ARGUMENT, "%s: the arrays hold %zu and %zu real numbers", call, x.size(), y.size()));
        check(detail::for_precision(x, wide, narrow)(&sum_, x.data(), y.data(), x.size()));
        return *this;
    }

    comm_exact_t sum_{};
};

static_assert(std::is_standard_layout_v<exact_sum> && sizeof(exact_sum) == sizeof(comm_exact_t),
              "C is given arrays of exact_sum as arrays of comm_exact_t");

} // namespace latcomm

#endif
