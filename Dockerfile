# For Docker, and for Home Assistant's Supervisor, which builds this as an app. See docs/setup.md.
# BASE is any image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim
FROM $BASE

# Some images come with no bytecode, and settled may not write any later. Without it, a start takes far longer.
RUN python3 -m compileall -q -x '/(tests?|site-packages|lib2to3|idlelib)/' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && python3 -m venv /opt/settled \
 && ln -s /opt/settled/bin/settled /usr/local/bin/ \
 && echo 'settled:x:8470:8470::/tmp:/bin/false' >>/etc/passwd \
 && echo 'settled:x:8470:' >>/etc/group

# The libraries have a layer of their own, which outlasts most upgrades.
WORKDIR /usr/src/settled
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
  | /opt/settled/bin/pip install --quiet --no-cache-dir --constraint constraints.txt --requirement /dev/stdin

COPY README.md LICENSE ./
COPY systemd systemd
COPY devices devices
COPY daemon daemon
RUN /opt/settled/bin/pip install --quiet --no-cache-dir --no-deps .

ENV SETTLED_CONTAINER=1 \
    SETTLED_CONFIG=/config/config.toml \
    STATE_DIRECTORY=/data \
    WATCHDOG_USEC=30000000
WORKDIR /config
EXPOSE 8470
HEALTHCHECK --interval=30s --timeout=15s --start-period=2m CMD ["settled", "health"]

# No VOLUME: a new container would not find an unnamed one, so settled refuses to start without a real one.
# No USER: Docker and the Supervisor make volumes as root. `settled` takes them over, and then gives up root for good.
ENTRYPOINT ["settled"]
CMD ["run"]
