// A host's command line. An option is `-name=value`, or `-name` for a value of 1, with one dash or two.
#if __has_include_next(<AOCLUtils/options.h>)
#include_next <AOCLUtils/options.h>
#elif !defined(FPGART_AOCL_OPTIONS_H)
#define FPGART_AOCL_OPTIONS_H

#include <stdio.h>
#include <stdlib.h>

#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace aocl_utils {

class Options {
public:
    using StringVec = std::vector<std::string>;

    Options() = default;
    Options(int count, char** words) { addFromCommandLine(count, words); }

    void addFromCommandLine(int count, char** words) {
        bool has_ended = false;
        for (int i = 1; i < count; i++) {
            const std::string word = words[i];
            const size_t start = word.find_first_not_of('-');
            const size_t equals = word.find('=');
            if (!has_ended && word == "--") {
                has_ended = true;
            } else if (has_ended || start == 0 || start == std::string::npos) {
                others.push_back(word);
            } else {
                set(word.substr(start, equals - start), equals == std::string::npos ? "1" : word.substr(equals + 1));
            }
        }
    }

    bool has(const std::string& name) const { return values.count(name) != 0; }
    std::string& get(const std::string& name) { return values[name]; }

    const std::string& get(const std::string& name) const {
        if (!has(name)) refuse(name, "is missing");
        return values.at(name);
    }

    template <typename T>
    T get(const std::string& name) const {
        std::istringstream text(get(name));
        T value{};
        if (!(text >> value) || !text.eof()) refuse(name, "has a value of the wrong type");
        return value;
    }

    template <typename T>
    void set(const std::string& name, const T& value) {
        std::ostringstream text;
        text << value;
        values[name] = text.str();
    }

    const StringVec& getNonOptions() const { return others; }
    size_t getNonOptionCount() const { return others.size(); }
    const std::string& getNonOption(size_t index) const { return others.at(index); }

private:
    [[noreturn]] static void refuse(const std::string& name, const char* why) {
        fprintf(stderr, "The option -%s %s.\n", name.c_str(), why);
        exit(EXIT_FAILURE);
    }

    std::map<std::string, std::string> values;
    StringVec others;
};

template <>
inline bool Options::get<bool>(const std::string& name) const {
    return has(name) && get(name) == "1";
}

template <>
inline std::string Options::get<std::string>(const std::string& name) const {
    return get(name);
}

}  // namespace aocl_utils

#endif
