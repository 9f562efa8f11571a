// Once a warp's load has moved by the same number of lines twice in a row, fetches where it will go next.
#include "../prefetcher.hpp"
#include "../set_hash.hpp"

namespace engine {
namespace {

class Stride final : public Prefetcher {
public:
    using Prefetcher::Prefetcher;

    void on_read(const CacheAccess& access, unsigned warp, bool, std::vector<Address>& wanted) override {
        const std::uint64_t key = std::uint64_t{warp} << 32 | access.pc;
        Stream& stream = streams_[scramble(key) % streams_.size()];
        if (stream.key != key) stream = {key, access.line, 0};
        const Address stride = access.line - std::exchange(stream.line, access.line);  // wraps if it goes down
        if (!stride || stride != std::exchange(stream.stride, stride)) return;
        ++matches_;
        for (int step = 1; step <= degree_; ++step) wanted.push_back(access.line + step * stride);
    }

private:
    struct Stream {
        std::uint64_t key = ~std::uint64_t{0};
        Address line = 0, stride = 0;
    };

    std::vector<Stream> streams_ = std::vector<Stream>(parameter("streams", 1024, 1, 1 << 16));
    const int degree_ = parameter("degree", 2, 1, 64);  // how many strides it runs ahead
    std::uint64_t& matches_ = counter("matches");
};

const Registration<Stride> stride("stride");

}  // namespace
}  // namespace engine
