#include "cli/completion.h"

#include "support/join.h"

namespace carina::cli {
namespace {

std::string command_names(const Syntax& syntax) {
  return join(syntax.options, " ", [](const auto& entry) { return entry.first; });
}

std::string bash_script(const Syntax& syntax) {
  const auto cases = [](const auto& table) {
    return join(table, "", [](const auto& entry) {
      return fmt::format("    {}) words='{}' ;;\n", entry.first, join(entry.second, " "));
    });
  };
  return fmt::format(R"(_carina() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}} words=
  [[ $word == = ]] && word=
  [[ $before == = ]] && before=${{COMP_WORDS[COMP_CWORD - 2]}}
  ((COMP_CWORD == 1)) && words='{}'
  case $before in
{}  esac
  [[ $word == -* ]] && case ${{COMP_WORDS[1]}} in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _carina carina
)",
                     command_names(syntax), cases(syntax.choices), cases(syntax.options));
}

std::string fish_script(const Syntax& syntax) {
  std::string script =
      fmt::format("complete -c carina -n __fish_use_subcommand -xa '{}'\n", command_names(syntax));
  for (const auto& [command, options] : syntax.options) {
    for (const std::string& option : options) {
      const auto choices = syntax.choices.find(option);
      script += fmt::format(
          "complete -c carina -n '__fish_seen_subcommand_from {}' -l {}{}\n", command, option.substr(2),
          choices == syntax.choices.end() ? "" : " -xa '" + join(choices->second, " ") + "'");
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const Syntax& syntax, std::string_view shell) {
  if (shell == "fish") return fish_script(syntax);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") + bash_script(syntax);
}

}  // namespace carina::cli
