# Sourced by the peer scripts.
HERE=$(cd "$(dirname "$0")" && pwd)
CACHE=${LAB_CACHE:?the folder for this run}

# rundir NAME PORT: enter an empty folder for this run's config, database and temporary files.
rundir() {
    case $2 in ''|*[!0-9]*) echo "not a port: $2" >&2; exit 2;; esac
    rm -rf "$CACHE/run/$1-$2"; mkdir -p "$CACHE/run/$1-$2"; cd "$CACHE/run/$1-$2"
}

# venv NAME: set VENV to the environment that bench/run has installed from NAME.pins.
venv() {
    VENV=$HERE/../../.peers/$1
}

# serve_nginx: become a one-worker nginx whose http block continues with stdin.
serve_nginx() {
    cat > nginx.conf <<EOF
daemon off; master_process off; pid nginx.pid; error_log stderr error;
events { worker_connections 8192; }
http {
  access_log off; client_max_body_size 64m; keepalive_requests 2000000000; keepalive_timeout 1h;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
$(cat)
}
EOF
    exec nginx -e stderr -p "$PWD/" -c nginx.conf
}
