// Convolves and pools a batch of images through MXNet's C API, and prints a line for each step.
//   g++ -O2 convolve.cc -L FOLDER_OF_LIBMXNET -lmxnet -o convolve
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

using Handle = void*;

extern "C" {
const char* MXGetLastError();
int NNGetOpHandle(const char* name, Handle* found);
int MXImperativeInvoke(Handle op, int input_count, Handle* inputs, int* output_count,
                       Handle** outputs, int setting_count, const char** names,
                       const char** values);
int MXNDArrayWaitToRead(Handle array);
int MXNDArrayFree(Handle array);
}

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "%s\n", MXGetLastError());
  std::exit(1);
}

Handle run(const char* name, std::vector<Handle> inputs,
           const std::map<std::string, std::string>& settings) {
  std::vector<const char*> names, values;
  for (const auto& setting : settings) {
    names.push_back(setting.first.c_str());
    values.push_back(setting.second.c_str());
  }
  Handle op, *outputs = nullptr;
  int count = 0;
  check(NNGetOpHandle(name, &op));
  check(MXImperativeInvoke(op, inputs.size(), inputs.data(), &count, &outputs, names.size(),
                           names.data(), values.data()));
  return outputs[0];
}

int main(int argc, char** argv) {
  int steps = argc > 1 ? std::atoi(argv[1]) : 1000;
  Handle images = run("_ones", {}, {{"shape", "(8,32,56,56)"}, {"ctx", "cpu(0)"}});
  Handle weights = run("_ones", {}, {{"shape", "(32,32,3,3)"}, {"ctx", "cpu(0)"}});
  for (int step = 1; step <= steps; step++) {
    Handle features = run("Convolution", {images, weights},
                          {{"kernel", "(3,3)"}, {"num_filter", "32"}, {"no_bias", "True"}});
    Handle pooled = run("Pooling", {features}, {{"kernel", "(3,3)"}, {"pool_type", "max"}});
    check(MXNDArrayWaitToRead(pooled));
    check(MXNDArrayFree(features));
    check(MXNDArrayFree(pooled));
    std::printf("step %d\n", step);
  }
}
