// What both injected libraries read their settings and write their journals with.
#pragma once
#include <cxxabi.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

// A function of the driver that the program has loaded. The extra step applies cuda.h's renaming to _v2.
#define DRIVER(name) DRIVER_SYMBOL(name)
#define DRIVER_SYMBOL(name) \
    reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), #name))

namespace tracer {

inline std::string setting(const char* name, const char* fallback = "") {
    const char* value = std::getenv(name);
    return value && *value ? value : fallback;
}

inline std::string demangled(const char* name) {
    // A plain name such as "f" would be taken for a type's code.
    char* text = std::strncmp(name, "_Z", 2) ? nullptr : abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
    std::string result = text ? text : name;
    std::free(text);
    return result;
}

inline bool write_all(int file, const void* data, size_t size) {
    for (const char* next = static_cast<const char*>(data); size;) {
        const ssize_t written = ::write(file, next, size);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) next += written, size -= written;
    }
    return true;
}

// One line of JSON.
class Entry {
public:
    explicit Entry(const char* op) : text_(std::string("{\"op\": \"") + op + '"') {}

    Entry& add(const char* key, uint64_t value) { return add_json(key, std::to_string(value)); }

    Entry& add(const char* key, uint32_t x, uint32_t y, uint32_t z) {
        return add_json(key, '[' + std::to_string(x) + ", " + std::to_string(y) + ", " + std::to_string(z) + ']');
    }

    Entry& add(const char* key, const std::string& value) {
        std::string quoted = "\"";
        for (const unsigned char character : value) {
            if (character == '"' || character == '\\') quoted += '\\';
            quoted += character < ' ' ? ' ' : character;
        }
        return add_json(key, quoted + '"');
    }

    Entry& add_json(const char* key, const std::string& json) {
        text_ += std::string(", \"") + key + "\": " + json;
        return *this;
    }

    std::string line() const { return text_ + "}\n"; }

private:
    std::string text_;
};

}  // namespace tracer
