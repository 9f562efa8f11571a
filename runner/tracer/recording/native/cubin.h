// What the recorder must know of a module's machine code before its kernels run.
#pragma once
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "events.h"

namespace tracer {

// Whether replaying this code may need the values that it loads: to count the rounds of a loop that raises no event,
// to follow a local array, to tell which lanes match, or to find the address of a tensor-map store or of an entry in a
// constant table. It goes by the encoding of Turing to Blackwell. A wrong answer costs speed or exactness, and the
// trace states its exactness.
inline bool needs_values(std::string_view text, int compute_capability) {
    constexpr uint32_t kBranch = 0x147, kBarrier = 0x11D, kFirstAccess = 0x180, kLoadConstant = 0x182;
    constexpr uint32_t kTensorStore = 0x1B5, kTensorReduce = 0x1B6, kZeroRegister = 255;
    constexpr uint32_t kMatch = 0x1A1, kLoadLocal = 0x183, kStackRegister = 1, kIndexedUniformLoad = 0xABB;
    int64_t last_event = -1;
    for (int64_t index = 0; index < static_cast<int64_t>(text.size() / 16); ++index) {
        uint64_t bits;
        std::memcpy(&bits, &text[16 * index], sizeof bits);
        const uint32_t opcode = bits & 0x1FF;
        if (opcode == kTensorStore || opcode == kTensorReduce || opcode == kMatch) return true;
        if (opcode == kLoadLocal && (bits >> 24 & 255) != kStackRegister) return true;
        if ((bits & 0xFFF) == kIndexedUniformLoad && (bits >> 54 & 31) == 3) return true;
        if (opcode == kLoadConstant) {
            if ((bits >> 24 & 255) != kZeroRegister && (bits >> 54 & 31)) return true;
        } else if (opcode >= kFirstAccess || opcode == kBarrier) {
            last_event = index;
        } else if (opcode == kBranch) {
            const int64_t upper = static_cast<int64_t>(bits) >> 34;
            const int64_t words = compute_capability >= 90 ? upper * 256 + (bits >> 16 & 255) : upper;
            const int64_t target = index + 1 + words / 4;
            if (last_event < target && target < index) return true;
        }
    }
    return false;
}

// The bank that holds a module's __constant__ variables. The driver tells where it lies only by a variable's name.
struct VariableBank {
    std::string variable;
    uint64_t offset = 0, bytes = 0;
};

struct CubinSummary {
    CubinSummary() = default;

    CubinSummary(const std::string& cubin, int compute_capability) {
        constexpr unsigned kIsKernel = 0x10;
        constexpr std::string_view kText = ".text.", kConstants = ".nv.constant0.";
        const auto* header = reinterpret_cast<const Elf64_Ehdr*>(cubin.data());
        const auto* sections = reinterpret_cast<const Elf64_Shdr*>(cubin.data() + header->e_shoff);
        const auto name_of = [&](const Elf64_Shdr& section) -> std::string {
            return cubin.data() + sections[header->e_shstrndx].sh_offset + section.sh_name;
        };
        for (const Elf64_Shdr* section = sections; section < sections + header->e_shnum; ++section) {
            const std::string name = name_of(*section);
            const char* content = cubin.data() + section->sh_offset;
            if (name.rfind(kConstants, 0) == 0) extras[name.substr(kConstants.size())].bank_bytes = section->sh_size;
            if (name.rfind(kText, 0) == 0 && needs_values({content, section->sh_size}, compute_capability))
                extras[name.substr(kText.size())].value_words = kMaxValueWords;
            if (section->sh_type != SHT_SYMTAB) continue;
            const auto* symbols = reinterpret_cast<const Elf64_Sym*>(content);
            for (const Elf64_Sym* symbol = symbols; symbol < symbols + section->sh_size / sizeof *symbol; ++symbol) {
                if (!symbol->st_shndx || symbol->st_shndx >= header->e_shnum) continue;
                const char* symbol_name = cubin.data() + sections[section->sh_link].sh_offset + symbol->st_name;
                const Elf64_Shdr& home = sections[symbol->st_shndx];
                if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
                    if (!symbol->st_value && !(symbol->st_other & kIsKernel)) functions.push_back(symbol_name);
                } else if (symbol->st_size && *symbol_name != '$' && name_of(home) == ".nv.constant3") {
                    variables = {symbol_name, symbol->st_value, home.sh_size};
                }
            }
        }
    }

    std::map<std::string, Extras> extras;  // by kernel
    std::vector<std::string> functions;    // those compiled separately from the kernels that call them
    VariableBank variables;
};

}  // namespace tracer
