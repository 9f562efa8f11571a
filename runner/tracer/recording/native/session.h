// The recording folder that a traced program and its child processes share, and this process's journal.
#pragma once
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <sstream>
#include <string>
#include <vector>

#include "entry.h"

namespace tracer {

class Session {
public:
    // False, with errno set, if the folder cannot be written.
    bool open(const std::string& folder) {
        // The program may change its directory later.
        char* absolute = make_folders(folder) ? ::realpath(folder.c_str(), nullptr) : nullptr;
        if (!absolute) return false;
        folder_ = absolute;
        std::free(absolute);
        const int file = ::open(path("counters").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (file < 0 || ::ftruncate(file, sizeof(Counters))) return false;
        void* memory = ::mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        ::close(file);
        if (memory == MAP_FAILED) return false;
        counters_ = static_cast<Counters*>(memory);
        process_ = counters_->processes++;
        journal_ = open_for_appending("process-" + std::to_string(process_) + ".jsonl");
        std::istringstream patterns(setting("RUNNER_TRACE_KERNELS"));
        for (std::string pattern; std::getline(patterns, pattern);) patterns_.push_back('*' + pattern + '*');
        std::istringstream bounds(setting("RUNNER_TRACE_LAUNCHES"));
        for (uint64_t first, last; bounds >> first >> last;) ranges_.push_back({first, last});
        return journal_ >= 0;
    }

    std::string path(const std::string& name) const { return folder_ + '/' + name; }
    uint64_t process() const { return process_; }

    // Unbuffered, and one write for each line: a crash loses nothing, and threads do not interleave.
    void log(const Entry& entry) const {
        const std::string line = entry.line();
        write_all(journal_, line.data(), line.size());
    }

    void log_problem(const std::string& text) const { log(Entry("problem").add("text", text)); }

    uint64_t next_launch() { return counters_->launches++; }

    bool selects(uint64_t launch, const char* mangled_name) {
        return !finished() && in_ranges(launch) && matches(mangled_name) && counters_->selected++ < count_;
    }

    // True for only one of the processes that come to a planned launch.
    bool claims(uint64_t launch) {
        const int file = ::open(path("claim-" + std::to_string(launch)).c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file >= 0) ::close(file), ++counters_->selected;
        return file >= 0 && !stopped();
    }

    // True once no later launch can be selected.
    bool finished() const { return stopped() || counters_->selected >= count_; }
    bool stopped() const { return counters_->stopped; }

    void stop(const std::string& reason) {
        if (!counters_->stopped.exchange(1)) log(Entry("stopped").add("reason", reason));
    }

    // Adds to a file, within the size limit. Past it, or on a full disk, the recording stops.
    bool append(const std::string& name, const std::string& bytes) {
        if ((counters_->bytes += bytes.size()) > max_bytes_)
            stop("the size limit of " + std::to_string(max_bytes_) + " bytes was reached (--max-size)");
        if (stopped()) return false;
        // A graph may have more launches in flight than a process may have open files.
        const int file = open_for_appending(name);
        if (file < 0 || !write_all(file, bytes.data(), bytes.size()))
            stop(path(name) + " could not be written: " + std::strerror(errno));
        if (file >= 0) ::close(file);
        return !stopped();
    }

private:
    struct Counters {
        std::atomic<uint64_t> processes, launches, selected, bytes, stopped;
    };

    int open_for_appending(const std::string& name) const {
        return ::open(path(name).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    }

    static bool make_folders(const std::string& folder) {
        for (size_t end = folder.find('/', 1); end != std::string::npos; end = folder.find('/', end + 1))
            ::mkdir(folder.substr(0, end).c_str(), 0777);
        return ::mkdir(folder.c_str(), 0777) == 0 || errno == EEXIST;
    }

    static uint64_t limit(const char* name) { return std::strtoull(setting(name, "-1").c_str(), nullptr, 10); }

    bool in_ranges(uint64_t launch) const {
        for (const auto& [first, last] : ranges_)
            if (first <= launch && launch <= last) return true;
        return ranges_.empty();
    }

    bool matches(const char* mangled_name) const {
        const std::string name = demangled(mangled_name);
        for (const std::string& pattern : patterns_)
            for (const char* candidate : {mangled_name, name.c_str()})
                if (::fnmatch(pattern.c_str(), candidate, 0) == 0) return true;
        return patterns_.empty();
    }

    std::string folder_;
    Counters* counters_ = nullptr;
    uint64_t process_ = 0;
    int journal_ = -1;
    std::vector<std::string> patterns_;
    std::vector<std::pair<uint64_t, uint64_t>> ranges_;
    const uint64_t count_ = limit("RUNNER_TRACE_COUNT"), max_bytes_ = limit("RUNNER_TRACE_MAX_BYTES");
};

}  // namespace tracer
