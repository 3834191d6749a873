#!/bin/sh
# Usage: create_venv.sh DIRECTORY INTERPRETER VERSION...
# Create a virtual environment with INTERPRETER, which is empty if none of the versions was found.
# An existing environment is kept if it has one of the versions.

directory=$1
interpreter=$2
shift 2

if [ -e "$directory/pyvenv.cfg" ]; then
    version=$("$directory/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
    case " $* " in
        *" $version "*) [ -x "$directory/bin/pip" ] && exit ;;
        *)
            echo "$directory must have one of Python $*; got ${version:-no working interpreter}." >&2
            echo "Delete that directory, and run make again." >&2
            exit 1
            ;;
    esac
fi

if [ -z "$interpreter" ]; then
    printf '%s\n' >&2 \
        "$directory needs one of Python $*, with its venv module, and none is on PATH." \
        "Install one in any of these ways, and run make again:" \
        "  uv python install $1" \
        "  conda create -n striate python=$1 && conda activate striate" \
        "  brew install python@$1" \
        "  sudo apt install python$1-venv" \
        "docs/installation.md has more."
    exit 1
fi
echo "Creating $directory with $interpreter"
exec "$interpreter" -m venv "$directory"
