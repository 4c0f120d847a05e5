#include "unit/builder.h"

#include <string.h>

#include "runtime/weights/store.h"

static int times_packed;

static void pack(const struct packing *packing, const struct tensor *source, void *packed)
{
    memcpy(packed, source->data, packing->bytes);
    times_packed++;
}

static const struct weight *acquire(struct weight_store *store, const struct slot *constant,
                                    int64_t geometry)
{
    struct error err;
    struct packing packing = {"test", {geometry}, tensor_bytes(&constant->tensor), pack};
    const struct weight *weight = weight_acquire(store, constant, &packing, &err);
    ck_assert(weight || err.code == ERR_UNSUPPORTED);
    return weight;
}

START_TEST(a_packing_is_shared_and_lasts_while_it_is_held)
{
    struct weight_store *store = weight_store_new(&(struct error){0});
    struct slot constant = {random_tensor(&(struct random){1}, SHAPE(8), 0, 1)};
    const struct weight *first = acquire(store, &constant, 1);
    ck_assert_ptr_eq(acquire(store, &constant, 1), first);
    ck_assert_int_eq(times_packed, 1);
    struct blob *packed = blob_ref(first->blob);
    ck_assert_uint_eq(packed->size, 32);
    weight_release(store, first);
    ck_assert_uint_eq(packed->references, 2);
    weight_release(store, first);
    ck_assert_uint_eq(packed->references, 1);
    blob_unref(packed);
    blob_unref(constant.tensor.blob);
    weight_store_unref(store);
}
END_TEST

START_TEST(a_weight_has_four_packings_at_most)
{
    struct weight_store *store = weight_store_new(&(struct error){0});
    struct slot constant = {random_tensor(&(struct random){1}, SHAPE(8), 0, 1)};
    const struct weight *held[4];
    for (size_t i = 0; i < COUNT_OF(held); i++)
        ck_assert_ptr_nonnull(held[i] = acquire(store, &constant, (int64_t)i));
    ck_assert_ptr_null(acquire(store, &constant, 4));
    weight_release(store, held[0]);
    ck_assert_ptr_nonnull(held[0] = acquire(store, &constant, 4));
    for (size_t i = 0; i < COUNT_OF(held); i++)
        weight_release(store, held[i]);
    blob_unref(constant.tensor.blob);
    weight_store_unref(store);
}
END_TEST

START_TEST(narrowing_a_constant_stops_finite_values_at_the_largest)
{
    float values[] = {1, 65519, 65520, -1e30F, __builtin_inff()};
    struct error err;
    struct weight_store *store = weight_store_new(&err);
    struct slot constant = {
        .tensor = {DT_F16, SHAPE(COUNT_OF(values)), .blob = blob_copy(values, sizeof values)},
        .conversion = {.stored = DT_F32, .rounded = DT_F16, .source = values},
    };
    const struct weight *weight = weight_acquire(store, &constant, NULL, &err);
    ASSERT_OK(weight, &err);
    const uint16_t expected[] = {0x3C00, 0x7BFF, 0x7BFF, 0xFBFF, 0x7C00};
    ck_assert_mem_eq(weight->blob->data, expected, sizeof expected);
    ck_assert_uint_eq(weight->saturated, 2);
    weight_release(store, weight);
    blob_unref(constant.tensor.blob);
    weight_store_unref(store);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_packing_is_shared_and_lasts_while_it_is_held);
    tcase_add_test(tests, a_weight_has_four_packings_at_most);
    tcase_add_test(tests, narrowing_a_constant_stops_finite_values_at_the_largest);
}
