// A stack, and a way to switch between stacks. Each simulated thread runs on one.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <new>

// swapcontext makes a system call at each switch, which slows a kernel down many times.
#if defined(__x86_64__) && defined(__ELF__) && !defined(CUDASIM_PORTABLE)
#define CUDASIM_FAST_SWITCH
#else
#include <ucontext.h>
#endif

namespace cudasim {

class Stack {
 public:
  static constexpr std::size_t kGuard = 64 << 10;  // an overflow faults, and harms no neighbour
  static constexpr std::size_t kSize = 256 << 10;

  // Stacks that differ in `colour` end at different cache sets.
  explicit Stack(int colour) : size_(kSize - colour % 64 * 64) {
    void* memory =
        mmap(nullptr, kGuard + kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    mprotect(memory, kGuard, PROT_NONE);
    base_ = static_cast<char*>(memory) + kGuard;
  }
  Stack(const Stack&) = delete;
  ~Stack() { munmap(base_ - kGuard, kGuard + kSize); }

  char* base() const { return base_; }
  std::size_t size() const { return size_; }
  bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(base_) <
           size_;
  }

 private:
  char* base_;
  std::size_t size_;
};

#ifdef CUDASIM_FAST_SWITCH

// Pushes the registers that a call must preserve, trades stack pointers, and pops the other's.
extern "C" void cudasim_switch(void** save, void* resume);
asm(R"(
  .pushsection .text
  .hidden cudasim_switch
  .globl cudasim_switch
cudasim_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

class Context {
 public:
  // `entry` must never return.
  void start_at(void (*entry)(), const Stack& stack) {
    // Six registers, the address to return to, and a slot that aligns the stack as a call would.
    void** frame = reinterpret_cast<void**>(stack.base() + stack.size()) - 8;
    frame[6] = reinterpret_cast<void*>(entry);
    pointer_ = frame;
  }
  void switch_to(Context& other) { cudasim_switch(&pointer_, other.pointer_); }

 private:
  void* pointer_ = nullptr;
};

#else

class Context {
 public:
  void start_at(void (*entry)(), const Stack& stack) {
    getcontext(&context_);
    context_.uc_stack.ss_sp = stack.base();
    context_.uc_stack.ss_size = stack.size();
    context_.uc_link = nullptr;
    makecontext(&context_, entry, 0);
  }
  void switch_to(Context& other) { swapcontext(&context_, &other.context_); }

 private:
  ucontext_t context_;
};

#endif

}  // namespace cudasim
