/* Usage: nvrtc SOURCE INCLUDE_DIRECTORY ARCHITECTURE
 * Compiles a kernel to machine code with NVRTC, which needs no GPU, and prints its PTX. A warning is a failure. */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "nvrtc: failed: %s\n", what);
    exit(EXIT_FAILURE);
}

static size_t print_text(nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t *),
                         nvrtcResult (*fetch)(nvrtcProgram, char *), FILE *stream)
{
    size_t bytes = 0;
    require(measure(program, &bytes) == NVRTC_SUCCESS, "measuring the output");
    char *text = calloc(bytes + 1, 1);
    require(text && fetch(program, text) == NVRTC_SUCCESS, "fetching the output");
    int length = fprintf(stream, "%s", text);
    free(text);
    return (size_t)length;
}

int main(int argc, char **argv)
{
    require(argc == 4, "give a source, an include directory and an architecture");
    char *source = NULL, *include = NULL, *architecture = NULL;
    require(asprintf(&source, "#include \"%s\"\n", argv[1]) > 0 && asprintf(&include, "-I%s", argv[2]) > 0 &&
                asprintf(&architecture, "-arch=%s", argv[3]) > 0,
            "allocating");
    nvrtcProgram program = NULL;
    require(nvrtcCreateProgram(&program, source, "user.cu", 0, NULL, NULL) == NVRTC_SUCCESS, "creating the program");
    nvrtcResult result = nvrtcCompileProgram(program, 2, (const char *[]){include, architecture});
    size_t logged = print_text(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog, stderr);
    require(result == NVRTC_SUCCESS, nvrtcGetErrorString(result));
    require(logged == 0, "compiling without a warning");
    size_t code_bytes = 0;
    require(nvrtcGetCUBINSize(program, &code_bytes) == NVRTC_SUCCESS && code_bytes > 0, "making machine code");
    print_text(program, nvrtcGetPTXSize, nvrtcGetPTX, stdout);
    nvrtcDestroyProgram(&program);
    free(source);
    free(include);
    free(architecture);
    return EXIT_SUCCESS;
}
