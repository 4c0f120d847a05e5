/* What a user can do about an operator that inferd lacks. */
#include <fnmatch.h>
#include <stdio.h>

#include "import/onnx/mapping.h"

#define ORT_OPERATOR(name) MICROSOFT_DOMAIN "." name

static const char FOR_ONE_PROCESSOR[] =
    "ONNX Runtime saved this file at its highest optimisation level, for one kind of processor: "
    "use the original, or save it at the basic or extended level";
static const char FOR_ACCELERATOR[] =
    "This file was prepared for an accelerator: use the model that it was made from";
static const char SEARCH[] =
    "Export the encoder and decoder without the search around them, and search in the client";
static const char EXTENSIONS[] =
    "Export the model without the steps of onnxruntime-extensions, and do those in the client";
static const char PYTORCH[] = "PyTorch's exporter left operators untranslated: export again with "
                              "dynamo=True or a later opset, and without the ATen fallback";
static const char TRAINING[] = "This is a graph for training: export the model for inference";
static const char OPTIMISED[] = "If ONNX Runtime's optimiser wrote this file, use the original, or "
                                "save it at the basic level (ORT_ENABLE_BASIC)";
static const char CUSTOM[] = "inferd loads no libraries of custom operators: export the model with "
                             "standard ones, or define these as functions in the file";

/* The first pattern that fits "domain.operator" counts. */
static const struct {
    const char *pattern, *advice;
} rows[] = {
    {ORT_OPERATOR("nchwc.*"), FOR_ONE_PROCESSOR},
    {ORT_OPERATOR("Nhwc*"), FOR_ONE_PROCESSOR},
    {"com.ms.internal.*", FOR_ONE_PROCESSOR},
    {ORT_OPERATOR("EPContext"), FOR_ACCELERATOR},
    {ORT_OPERATOR("QOrdered*"), FOR_ACCELERATOR},
    {".Memcpy*", FOR_ACCELERATOR},
    {"*_TRT", FOR_ACCELERATOR},
    {"trt*", FOR_ACCELERATOR},
    {ORT_OPERATOR("*Search"), SEARCH},
    {ORT_OPERATOR("Sampling"), SEARCH},
    {ORT_OPERATOR("extensions.*"), EXTENSIONS},
    {"ai.onnx.contrib.*", EXTENSIONS},
    {"*.ATen", PYTORCH},
    {"org.pytorch.*", PYTORCH},
    {"aten.*", PYTORCH},
    {"prim.*", PYTORCH},
    {"ai.onnx*.training.*", TRAINING},
    {ORT_OPERATOR("*Grad"), TRAINING},
    {ORT_OPERATOR("*"), OPTIMISED},
    {"ai.onnx.*", NULL},
    {".*", NULL},
    {"*", CUSTOM},
};

const char *onnx_advice(const char *domain, const char *op)
{
    char name[256];
    snprintf(name, sizeof name, "%.100s.%.100s", domain, op);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (fnmatch(rows[i].pattern, name, 0) == 0)
            return rows[i].advice;
    return NULL;
}
