// What all policies share: a name to be chosen by, and parameters and counters of their own.
// docs/extending.md has the recipe. Each kind's interface is in the header of its name.
#pragma once

#include <memory>
#include <type_traits>

#include "common.hpp"

namespace engine {

using NamedCounts = std::map<std::string, std::uint64_t>;

struct PolicyParameter {
    std::string name;
    double usual, low, high;
    bool is_whole;
};

class Policy {
public:
    struct Setup {
        const std::string& name;
        const Parameters* arch;  // null while the policy is only asked what it declares
    };

    explicit Policy(const Setup& setup) : name_(setup.name), arch_(setup.arch) {}
    Policy(const Policy&) = delete;
    virtual ~Policy() = default;

    const std::vector<PolicyParameter>& parameters() const { return parameters_; }

    // Moves the counts so far into `totals`.
    void take_counts(const char* place, NamedCounts& totals) {
        for (auto& [counter, count] : counters_)
            totals[std::string(place) + "_" + name_ + "_" + counter] += std::exchange(count, 0);
    }

protected:
    // Declares `arch.policies.NAME.key`, and gives its value.
    template <class Number>
    Number parameter(const std::string& key, Number usual, double low, double high) {
        parameters_.push_back({key, static_cast<double>(usual), low, high, std::is_integral_v<Number>});
        return arch_ ? static_cast<Number>(arch_->real("policies." + name_ + "." + key)) : usual;
    }

    // Declares the metric `PLACE_NAME_key`, which is the sum over all units that use the policy.
    std::uint64_t& counter(const std::string& key) { return counters_[key]; }

private:
    const std::string& name_;
    const Parameters* arch_;
    std::vector<PolicyParameter> parameters_;
    NamedCounts counters_;
};

template <class Kind>
class Registry {
public:
    using Maker = std::unique_ptr<Kind> (*)(const Policy::Setup&);

    static std::map<std::string, Maker>& makers() {
        static std::map<std::string, Maker> by_name;
        return by_name;
    }

    // The policy that the arch's `key` names.
    static std::unique_ptr<Kind> make(const Parameters& arch, const std::string& key) {
        const auto found = makers().find(arch.names.at(key));
        if (found == makers().end()) throw InputError("arch." + key + " has no policy " + arch.names.at(key));
        return found->second({found->first, &arch});
    }
};

// A policy's file ends with one of these: `const Registration<Mine> mine("mine");`
template <class Mine>
struct Registration {
    explicit Registration(const char* name) {
        using Kind = typename Mine::Kind;
        Registry<Kind>::makers()[name] = [](const Policy::Setup& setup) -> std::unique_ptr<Kind> {
            return std::make_unique<Mine>(setup);
        };
    }
};

// `Copy` is a copy or a memset between kernels, or what a prediction warms the L2 with.
enum class RequestKind : std::uint8_t { Read, Write, Atomic, Reduction, Copy };

// One use of one cache line.
struct CacheAccess {
    Address line;  // the address divided by kLineBytes
    unsigned set;
    std::uint32_t pc;  // from the start of the kernel; 0 for a copy
    RequestKind kind;
};

}  // namespace engine
