/* What is deduced from C++ types: the comm_type_t of numbers, and the address and length of arrays. */
#ifndef COMM_TYPES_HPP
#define COMM_TYPES_HPP

#include "error.hpp"

#include <array>
#include <complex>
#include <cstddef>
#include <iterator>
#include <memory>
#include <type_traits>

namespace latcomm
{

/* An array that is given as a pointer and a length, on the host or the GPU. */
template <class T> class span
{
  public:
    span(T *first, std::size_t count) noexcept : first_(first), count_(count)
    {
    }

    T *data() const noexcept
    {
        return first_;
    }

    std::size_t size() const noexcept
    {
        return count_;
    }

  private:
    T *first_;
    std::size_t count_;
};

/* One int for each dimension, as in {0, 0, +1, 0}. Those left out are 0. */
using coordinates = std::array<int, COMM_MAX_DIMS>;

/* The type of the numbers that a T consists of. Reductions and boundary phases need it, so for a site type of your own
 * write:  template <> struct latcomm::numbers_of<spinor> : numbers_of<std::complex<double>> {}; */
template <class T> struct numbers_of {
    using type = T;
};
template <class T, std::size_t N> struct numbers_of<T[N]> : numbers_of<T> {
};
template <class T, std::size_t N> struct numbers_of<std::array<T, N>> : numbers_of<T> {
};

namespace detail
{

template <class T> using number_t = typename numbers_of<std::remove_cv_t<T>>::type;

template <class T> constexpr comm_type_t type_of_number()
{
    constexpr bool is_signed = std::is_signed_v<T>;
    if constexpr (std::is_same_v<T, float>)
        return COMM_FLOAT;
    else if constexpr (std::is_same_v<T, double>)
        return COMM_DOUBLE;
    else if constexpr (std::is_same_v<T, std::complex<float>>)
        return COMM_COMPLEX_FLOAT;
    else if constexpr (std::is_same_v<T, std::complex<double>>)
        return COMM_COMPLEX_DOUBLE;
    else if constexpr (!std::is_integral_v<T> || std::is_same_v<T, bool> || sizeof(T) > sizeof(int64_t))
        return COMM_BYTE;
    else if constexpr (sizeof(T) == 1)
        return is_signed ? COMM_INT8 : COMM_UINT8;
    else if constexpr (sizeof(T) == 2)
        return is_signed ? COMM_INT16 : COMM_UINT16;
    else if constexpr (sizeof(T) == 4)
        return is_signed ? COMM_INT32 : COMM_UINT32;
    else
        return is_signed ? COMM_INT64 : COMM_UINT64;
}

} // namespace detail

/* The type of the numbers in a T, or COMM_BYTE if latcomm can't compute with them. */
template <class T> inline constexpr comm_type_t type_of = detail::type_of_number<detail::number_t<T>>();

namespace detail
{

template <class T, class = void> inline constexpr bool is_array = false;
template <class T>
inline constexpr bool
    is_array<T, std::void_t<decltype(std::data(std::declval<T &>())), decltype(std::size(std::declval<T &>()))>> = true;

/* Returns a span of the elements of a contiguous container. A single object gives a span of one. */
template <class Data> auto elements(Data &data)
{
    if constexpr (is_array<Data>) {
        using element = std::remove_pointer_t<decltype(std::data(data))>;
        static_assert(std::is_trivially_copyable_v<element>, "these elements can't be sent as bytes");
        return span<element>(std::data(data), std::size(data));
    } else {
        static_assert(!std::is_pointer_v<Data>, "give a pointer with its length, as latcomm::span(pointer, count)");
        static_assert(std::is_trivially_copyable_v<Data>, "this type can't be sent as bytes");
        return span<Data>(std::addressof(data), 1);
    }
}

template <class Data> using element_t = std::remove_pointer_t<decltype(elements(std::declval<Data &>()).data())>;

template <class Data> std::size_t bytes_of(Data &data)
{
    return elements(data).size() * sizeof(element_t<Data>);
}

/* NOLINTNEXTLINE(bugprone-sizeof-expression): the two types may be the same */
template <class Whole, class Part> inline constexpr std::size_t parts_in = sizeof(Whole) / sizeof(Part);

/* Returns a span that views `data` as numbers that latcomm can compute with. */
template <class Data> auto numbers(Data &data)
{
    using element = element_t<Data>;
    using number = std::conditional_t<std::is_const_v<element>, const number_t<element>, number_t<element>>;
    static_assert(type_of<element> != COMM_BYTE, "latcomm can't compute with this type; see latcomm::numbers_of");
    static_assert(sizeof(element) % sizeof(number) == 0, "this type holds more than its latcomm::numbers_of");
    return span<number>(reinterpret_cast<number *>(elements(data).data()),
                        elements(data).size() * parts_in<element, number>);
}

template <class T> inline constexpr bool is_span = false;
template <class T> inline constexpr bool is_span<span<T>> = true;

/* Refuses at compile time a temporary, other than a span, as an argument whose memory is written or is used after the
 * call. */
template <class Data> constexpr void require_lasting()
{
    static_assert(std::is_lvalue_reference_v<Data> || is_span<std::remove_cv_t<Data>>,
                  "a temporary would be gone too soon; name the array, or give a latcomm::span");
}

/* Returns the address of a field, which is given as a pointer or as a container that outlives the call. */
template <class Field> auto address_of(Field &&field)
{
    using plain = std::remove_cv_t<std::remove_reference_t<Field>>;
    if constexpr (std::is_null_pointer_v<plain>) {
        return static_cast<void *>(nullptr);
    } else if constexpr (std::is_pointer_v<plain>) {
        return field;
    } else {
        require_lasting<Field>();
        return elements(field).data();
    }
}

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_length(const char *call, int rank, const char *name,
                                                                 std::size_t bytes, std::size_t needed)
{
    raise(
        comm_fail(COMM_ERR_ARGUMENT, "%s: rank %d: %s has %zu bytes, but needs %zu", call, rank, name, bytes, needed));
}

inline coordinates to_coordinates(const int *values, int ndim)
{
    coordinates result{};
    for (int d = 0; values && d < ndim; d++)
        result[static_cast<std::size_t>(d)] = values[d];
    return result;
}

} // namespace detail

} // namespace latcomm

#endif
