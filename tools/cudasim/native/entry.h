// Follows a kernel's text in the host build, with CUDASIM_KERNEL defined as its name.
// The kernel's C++ type gives its parameter list, so nothing has to parse the source.
#pragma once

namespace cudasim {

// As executor.py reads it. `kind` is NumPy's letter, or 'V' for a type that NumPy lacks.
struct Parameter {
  int kind, size, is_pointer;
};

// clang-format off
template <class T> constexpr int kKind = 'V';
template <> constexpr int kKind<bool> = 'b';
template <> constexpr int kKind<float> = 'f';
template <> constexpr int kKind<double> = 'f';
template <> constexpr int kKind<int> = 'i';
template <> constexpr int kKind<long> = 'i';
template <> constexpr int kKind<long long> = 'i';
template <> constexpr int kKind<unsigned char> = 'u';
template <> constexpr int kKind<unsigned> = 'u';
template <> constexpr int kKind<unsigned long> = 'u';
template <> constexpr int kKind<unsigned long long> = 'u';

template <class T> constexpr Parameter kParameter = {kKind<T>, sizeof(T), false};
template <class T> constexpr Parameter kParameter<T*> = {kKind<T>, sizeof(T), true};
template <class T> constexpr Parameter kParameter<const T*> = kParameter<T*>;
// clang-format on

template <class... Parameters>
const Parameter* describe(void (*)(Parameters...)) {
  static constexpr Parameter list[] = {kParameter<Parameters>..., {}};
  return list;
}

// Reads the values that `arguments` points to. A braced list is evaluated from left to right.
struct Call {
  template <class... Parameters>
  Call(void (*kernel)(Parameters...), Parameters... values) {
    kernel(values...);
  }
};

template <class... Parameters>
CUDASIM_UNCHECKED void call(void (*kernel)(Parameters...), void** arguments) {
  Call{kernel, *static_cast<Parameters*>(*arguments++)...};
}

}  // namespace cudasim

#pragma GCC visibility push(default)
extern "C" const cudasim::Parameter* cudasim_parameters() {
  return cudasim::describe(&CUDASIM_KERNEL);
}
extern "C" void cudasim_thread(void** arguments) { cudasim::call(&CUDASIM_KERNEL, arguments); }
#pragma GCC visibility pop
