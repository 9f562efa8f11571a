// Kernels that scatter integer atomics over tables in global memory.
#include <cmath>

#include "../harness.cuh"

namespace {

using Word64 = unsigned long long;

float unit_random(std::mt19937& next) { return float(next() >> 8) / float(1 << 24); }

// A higher skew gives the popular keys more of the draws. Their ids are spread over the whole range.
std::vector<int> popular_keys(size_t count, int keys, double skew, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> drawn(count);
    for (int& key : drawn) key = int(uint64_t(keys * std::pow(next() / 4294967296.0, skew)) * 2654435761u % keys);
    return drawn;
}

constexpr int chart_width = 2160, chart_height = 1080;

__global__ void plot_vessel_reports(const float2* reports, const int* dwell_seconds, unsigned* chart, int count) {
    int i = thread_index();
    if (i >= count) return;
    float2 degrees = reports[i];
    int x = __float2int_rd((degrees.x + 180) * (chart_width / 360.0f));
    int y = __float2int_rd((90 - degrees.y) * (chart_height / 180.0f));
    if (x < 0 || x >= chart_width || y < 0 || y >= chart_height) return;
    atomicAdd(&chart[y * chart_width + x], dwell_seconds[i] + 1);
}

// The rate is in the high half, so the minimum also names the lender's quote.
__global__ void keep_best_quotes(const int* applicants, const int* margins, const int* fees, Word64* best, int count) {
    for (int quote = thread_index(); quote < count; quote += thread_count()) {
        unsigned effective_rate = 42500 + 10 * margins[quote] + fees[quote] * 2 / 5;
        atomicMin(&best[applicants[quote]], Word64(effective_rate) << 32 | unsigned(quote));
    }
}

__global__ void grant_roles(const int* users, const int* roles, const Word64* role_rights, Word64* user_rights,
                            int grants) {
    int grant = thread_index();
    if (grant < grants) atomicOr(&user_rights[users[grant]], role_rights[roles[grant]]);
}

__global__ void book_appointments(const int* first_choices, const int* capacities, int* booked, int2* appointments,
                                  int patients, int clinics) {
    int patient = thread_index();
    if (patient >= patients) return;
    int clinic = first_choices[patient];
    int place = atomicAdd(&booked[clinic], 1);
    if (place >= capacities[clinic]) {
        clinic = (clinic + 1) % clinics;
        place = atomicAdd(&booked[clinic], 1);
    }
    appointments[patient] = make_int2(clinic, place < capacities[clinic] ? 5 * place : -1);
}

// Vertices that round to one lattice point get the same slot. An empty slot holds zero.
__global__ void weld_vertices(const float3* positions, Word64* slots, int* welded, int count, int slot_bits) {
    int vertex = thread_index();
    if (vertex >= count) return;
    float3 position = positions[vertex];
    auto lattice = [](float metres) { return Word64(__float2int_rn(metres * 1000) & 0x1fffff); };
    Word64 key = 1ull << 63 | lattice(position.x) << 42 | lattice(position.y) << 21 | lattice(position.z);
    int slot = int((key ^ key >> 29) * 0x9e3779b97f4a7c15ull >> (64 - slot_bits)), found = -1;
    for (int probe = 0; probe < 64 && found < 0; ++probe) {
        Word64 held = atomicCAS(&slots[slot], 0, key);
        if (held == 0 || held == key) found = slot;
        slot = (slot + 1) & ((1 << slot_bits) - 1);
    }
    welded[vertex] = found;
}

__global__ void post_arcade_scores(const int4* cabinets, const int4* scores, int* records, uchar4* broke_record,
                                   int quads) {
    int quad = thread_index();
    if (quad >= quads) return;
    int4 cabinet = cabinets[quad], score = scores[quad];
    int4 previous = make_int4(atomicMax(&records[cabinet.x], score.x), atomicMax(&records[cabinet.y], score.y),
                              atomicMax(&records[cabinet.z], score.z), atomicMax(&records[cabinet.w], score.w));
    broke_record[quad] =
        make_uchar4(score.x > previous.x, score.y > previous.y, score.z > previous.z, score.w > previous.w);
}

struct TollAccount {
    Word64 owed_millicents;
    unsigned last_passage_second, axle_classes_seen;
};

__global__ void charge_passages(const int* tags, const int* gantries, const int* axle_classes, const int* tariffs,
                                TollAccount* accounts, uint8_t* invoice_due, int passages) {
    constexpr Word64 invoice_threshold = 1500000;
    for (int i = thread_index(); i < passages; i += thread_count()) {
        TollAccount& account = accounts[tags[i]];
        int axle_class = axle_classes[i];
        Word64 toll = Word64(tariffs[gantries[i]] + 50000) * (axle_class + 2);
        Word64 owed = atomicAdd(&account.owed_millicents, toll);
        atomicMax(&account.last_passage_second, i / 64);
        if (axle_class > 2) atomicOr(&account.axle_classes_seen, 1u << axle_class);
        invoice_due[i] = owed < invoice_threshold && owed + toll >= invoice_threshold;
    }
}

}  // namespace

CASE(vessel_traffic_density) {
    const int count = 1100000, ports = 400;
    std::mt19937 next(21);
    std::vector<float2> harbours(ports), reports;
    for (float2& harbour : harbours) harbour = {350 * unit_random(next) - 175, 120 * unit_random(next) - 55};
    for (int port : popular_keys(count, ports, 2, 22)) {
        float range = 0.4f + 30 * std::pow(unit_random(next), 3.0f), bearing = 6.2831853f * unit_random(next);
        reports.push_back({harbours[port].x + range * std::cos(bearing), harbours[port].y + range * std::sin(bearing)});
    }
    Buffer<float2> device_reports(reports);
    Buffer<int> dwell_seconds(random_integers(count, 180, 23));
    Buffer<unsigned> chart(chart_width * chart_height, Zeros{});
    plot_vessel_reports<<<blocks_for(count), 256>>>(device_reports, dwell_seconds, chart, count);
}

CASE(best_mortgage_quotes) {
    const int quotes = 900000, applicant_count = 70000;
    Buffer<int> applicants(popular_keys(quotes, applicant_count, 1.6, 24));
    Buffer<int> margins(random_integers(quotes, 3000, 25)), fees(random_integers(quotes, 2500, 26));
    Buffer<Word64> best(std::vector<Word64>(applicant_count, ~0ull));
    keep_best_quotes<<<600, 320>>>(applicants, margins, fees, best, quotes);
}

CASE(directory_role_grants) {
    const int grants = 560000, user_count = 5500000, role_count = 96;
    std::mt19937_64 next(27);
    std::vector<Word64> rights(role_count);
    for (Word64& mask : rights) mask = next() & next();
    Buffer<int> users(random_integers(grants, user_count, 28)), roles(popular_keys(grants, role_count, 3, 29));
    Buffer<Word64> role_rights(rights), user_rights(user_count, Zeros{});
    grant_roles<<<blocks_for(grants, 512), 512>>>(users, roles, role_rights, user_rights, grants);
}

CASE(vaccination_appointments) {
    const int patients = 240000, clinics = 2900;
    std::vector<int> capacities = random_integers(clinics, 90, 30);
    for (int& capacity : capacities) capacity += 60;
    Buffer<int> first_choices(random_integers(patients, clinics, 31)), device_capacities(capacities);
    Buffer<int> booked(clinics, Zeros{});
    Buffer<int2> appointments(patients);
    book_appointments<<<blocks_for(patients, 128), 128>>>(first_choices, device_capacities, booked, appointments,
                                                          patients, clinics);
}

CASE(scanned_vertex_welding) {
    const int count = 620000, distinct = 260000, slot_bits = 20;
    std::mt19937 next(32);
    std::vector<float3> points(distinct), positions;
    for (float3& point : points) point = {40 * unit_random(next), 25 * unit_random(next), 6 * unit_random(next)};
    // Copies of a vertex come from nearby triangles.
    for (int vertex = 0; vertex < count; ++vertex)
        positions.push_back(points[(int64_t(vertex) * distinct / count + next() % 700) % distinct]);
    Buffer<float3> device_positions(positions);
    Buffer<Word64> slots(1 << slot_bits, Zeros{});
    Buffer<int> welded(count);
    weld_vertices<<<blocks_for(count, 192), 192>>>(device_positions, slots, welded, count, slot_bits);
}

CASE(arcade_high_scores) {
    const int plays = 720000, cabinet_count = 24000;
    Buffer<int> cabinets(popular_keys(plays, cabinet_count, 2.2, 33)), scores(random_integers(plays, 1000000, 34));
    Buffer<int> records(random_integers(cabinet_count, 900000, 35));
    Buffer<uchar4> broke_record(plays / 4);
    post_arcade_scores<<<blocks_for(plays / 4), 256>>>(cabinets.as<int4>(), scores.as<int4>(), records, broke_record,
                                                       plays / 4);
}

CASE(motorway_toll_accounts) {
    const int passages = 380000, account_count = 1400000, gantry_count = 60;
    Buffer<int> tags(popular_keys(passages, account_count, 1.8, 36));
    Buffer<int> gantries(random_integers(passages, gantry_count, 37)), axle_classes(random_integers(passages, 4, 38));
    Buffer<int> tariffs(random_integers(gantry_count, 120000, 39));
    Buffer<TollAccount> accounts(account_count, Zeros{});
    Buffer<uint8_t> invoice_due(passages);
    charge_passages<<<180, 1024>>>(tags, gantries, axle_classes, tariffs, accounts, invoice_due, passages);
}
