#include "pickle_check.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace memory {
namespace {

constexpr unsigned kHeaviest = 1000;
constexpr std::size_t kTallestStack = 100'000, kLongestLine = 1 << 20;
constexpr std::uint64_t kLongestValue = 1 << 28;

enum Opcode : unsigned char {
  kMark = '(', kStop = '.',
  kFloat = 'F', kBinFloat = 'G', kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kLong = 'L', kBinInt2 = 'M',
  kNone = 'N', kTrue = 0x88, kFalse = 0x89, kLong1 = 0x8a, kLong4 = 0x8b,
  kString = 'S', kBinString = 'T', kShortString = 'U', kUnicode = 'V', kBinUnicode = 'X', kShortUnicode = 0x8c,
  kUnicode8 = 0x8d, kBytes = 'B', kShortBytes = 'C', kBytes8 = 0x8e, kByteArray8 = 0x96,
  kEmptyList = ']', kList = 'l', kAppend = 'a', kAppends = 'e',
  kEmptyDict = '}', kDict = 'd', kSetItem = 's', kSetItems = 'u',
  kEmptyTuple = ')', kTuple = 't', kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87,
  kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kGet = 'g', kBinGet = 'h', kLongBinGet = 'j', kPut = 'p', kBinPut = 'q', kLongBinPut = 'r', kMemoize = 0x94,
  kProtocol = 0x80, kFrame = 0x95,
  kGlobal = 'c', kInstance = 'i', kStackGlobal = 0x93,
};

struct Argument {
  std::size_t width = 0;  // of a little-endian number
  bool is_length = false;
  bool is_line = false;
};

Argument argument_of(unsigned char opcode) {
  switch (opcode) {
    case kBinInt1: case kBinGet: case kBinPut: case kProtocol: return {1};
    case kBinInt2: return {2};
    case kBinInt: case kLongBinGet: case kLongBinPut: return {4};
    case kBinFloat: case kFrame: return {8};
    case kLong1: case kShortString: case kShortUnicode: case kShortBytes: return {1, true};
    case kLong4: case kBinString: case kBinUnicode: case kBytes: return {4, true};
    case kUnicode8: case kBytes8: case kByteArray8: return {8, true};
    case kFloat: case kInt: case kLong: case kString: case kUnicode: case kGet: case kPut: return {0, false, true};
    default: return {};
  }
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace

bool PickleCheck::feed(std::string_view chunk) {
  unread_ += chunk;
  std::string_view data = unread_;
  while (!stopped_ && !data.empty()) {
    std::size_t taken = std::min<std::uint64_t>(to_skip_, data.size());
    to_skip_ -= taken;
    if (!taken && !(taken = step(data))) break;
    data.remove_prefix(taken);
  }
  unread_.erase(0, unread_.size() - data.size());
  require(stopped_ || unread_.size() <= kLongestLine, "a line in it is over 1 MiB long");
  return !stopped_;
}

// The bytes taken: none if the opcode's argument is yet to come.
std::size_t PickleCheck::step(std::string_view data) {
  const auto opcode = static_cast<unsigned char>(data[0]);
  const Argument argument = argument_of(opcode);
  const std::size_t last = argument.is_line ? data.find('\n') : argument.width;
  if (last >= data.size()) return 0;
  std::uint64_t number = 0;
  for (std::size_t at = argument.width; at > 0; --at) number = number << 8 | static_cast<unsigned char>(data[at]);
  if (opcode == kGet || opcode == kPut) {
    const std::string digits(data.substr(1, last - 1));
    require(digits.find_first_not_of("0123456789") == std::string::npos, "its memo is out of order");
    number = std::strtoull(digits.c_str(), nullptr, 10);
  }
  if (argument.is_length || opcode == kFrame) require(number <= kLongestValue, "a value in it is over 256 MiB long");
  if (argument.is_length) to_skip_ = number;
  if (opcode == kLong1 || opcode == kLong4 || opcode == kLong)
    require((opcode == kLong ? last : number) <= 64, "a number in it is far too long");
  apply(opcode, number);
  return last + 1;
}

void PickleCheck::apply(unsigned char opcode, std::uint64_t argument) {
  const auto top = [this](std::size_t count) {
    require(count <= stack_.size(), "it uses a value that is not there");
    return stack_.size() - count;
  };
  switch (opcode) {
    case kProtocol: case kFrame: return;
    case kMark:
      require(marks_.size() < kTallestStack, "it is nested too deeply");
      return marks_.push_back(stack_.size());
    case kAppend: return stack_.resize(top(1));
    case kSetItem: return stack_.resize(top(2));
    case kAppends: case kSetItems: case kAddItems: return stack_.resize(pop_mark());
    case kGet: case kBinGet: case kLongBinGet:
      require(argument < memo_.size(), "it uses a value that is not there");
      return push(memo_[argument]);
    case kMemoize: argument = memo_.size(); [[fallthrough]];
    case kPut: case kBinPut: case kLongBinPut:
      require(argument == memo_.size(), "its memo is out of order");
      require(static_cast<std::int64_t>(argument) < most_objects_, "it holds too many objects");
      return memo_.push_back(stack_[top(1)]);
    case kTuple1: case kTuple2: case kTuple3: return push(pop_down_to(top(opcode - kTuple1 + 1)));
    case kTuple: case kFrozenSet: return push(pop_down_to(pop_mark()));
    case kList: case kDict: stack_.resize(pop_mark()); [[fallthrough]];
    case kEmptyList: case kEmptyDict: case kEmptySet:
      require(++objects_ <= most_objects_, "it holds too many objects");
      return push(1);
    case kEmptyTuple: case kNone: case kTrue: case kFalse: return push(1);
    case kStop: case kGlobal: case kInstance: case kStackGlobal:
      stopped_ = true;
      return;
    default:
      require(argument_of(opcode).width || argument_of(opcode).is_line, "it has an opcode that plain data does not");
      return push(1);
  }
}

void PickleCheck::push(Weight weight) {
  require(stack_.size() < kTallestStack, "it is nested too deeply");
  stack_.push_back(weight);
}

// The weight of a tuple of the values popped.
PickleCheck::Weight PickleCheck::pop_down_to(std::size_t height) {
  unsigned weight = 1;
  for (; stack_.size() > height; stack_.pop_back()) weight += stack_.back();
  require(weight <= kHeaviest, "a tuple in it is too large or nested too deeply");
  require(++objects_ <= most_objects_, "it holds too many objects");
  return static_cast<Weight>(weight);
}

std::size_t PickleCheck::pop_mark() {
  require(!marks_.empty() && marks_.back() <= stack_.size(), "it uses a value that is not there");
  const std::size_t height = marks_.back();
  marks_.pop_back();
  return height;
}

}  // namespace memory
