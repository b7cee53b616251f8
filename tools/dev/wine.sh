# source wine.sh FOLDER: installs Debian's Wine if there is none, and starts it with FOLDER as its Windows.

if ! type -P wine >/dev/null; then
  type -P apt-get >/dev/null || { echo "dev: install Wine 8 or newer, for 64 bits" >&2; exit 1; }
  echo "dev: installing Wine" >&2
  apt=(apt-get --quiet --yes)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  "${apt[@]}" install --no-install-recommends wine wine64 >&2
fi

export WINEPREFIX=$1 WINEDEBUG=-all
export WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe= # It would offer downloads, and edit the desktop's menus.
export LC_ALL=C.UTF-8                                       # It spells files' names as the locale does.

# Whichever program starts Wine's services lends them its output, and a test would wait for them to close that.
mkdir -p "$WINEPREFIX"
wineserver --persistent=120 &>/dev/null || true # It fails if it is running.
wineboot &>/dev/null
