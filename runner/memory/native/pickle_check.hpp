// Python's unpickler trusts a pickle's own numbers: a few bytes make it take gigabytes for its memo, or hash
// tuples nested until the stack overflows. This walks the opcodes first and builds nothing. It is native
// because a snapshot has millions of them, and pickletools takes ten times as long as loading it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace memory {

class PickleCheck {
 public:
  explicit PickleCheck(std::int64_t most_objects) : most_objects_(most_objects) {}

  // Whether more is wanted. Throws std::invalid_argument with the reason for a refusal. It stops at an opcode
  // that names code, where the unpickler must stop too.
  bool feed(std::string_view chunk);

 private:
  using Weight = std::uint16_t;  // how many values hashing it would visit

  std::size_t step(std::string_view data);
  void apply(unsigned char opcode, std::uint64_t argument);
  void push(Weight weight);
  Weight pop_down_to(std::size_t height);
  std::size_t pop_mark();

  std::int64_t most_objects_;
  std::int64_t objects_ = 0;
  std::string unread_;
  std::uint64_t to_skip_ = 0;
  std::vector<Weight> stack_, memo_;
  std::vector<std::size_t> marks_;
  bool stopped_ = false;
};

}  // namespace memory
