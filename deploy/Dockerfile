# From the repository's root: docker build -f deploy/Dockerfile -t stayline .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=local,otel,postgres,s3,workspace
WORKDIR /source
COPY LICENSE README.md constraints.txt hatch_build.py pyproject.toml ./
COPY src src
# The build hook fetches the wheels in hatch_build.py with pip, so a mirror must serve those too.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap e2fsprogs fuse2fs fuse3 git libgomp1 libseccomp2 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home stayline \
    && install -d -o stayline -g stayline -m 700 /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH STAYLINE_DATA=/data STAYLINE_MODELS=/data/models
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /etc/stayline
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=6s --start-period=10m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
# Workspaces outlive the worker that started them, and something has to reap them.
ENTRYPOINT ["tini", "--", "stayline"]
CMD ["serve", "--host", "0.0.0.0", "--workers", "2"]
