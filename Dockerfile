ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
# The tested versions, for the build backend too. A constraint installs nothing, so no development tool comes along.
ENV PIP_CONSTRAINT=/src/requirements-dev.txt PIP_BUILD_CONSTRAINT=/src/requirements-dev.txt PIP_NO_CACHE_DIR=1

# The dependencies come first, so that a change to the code does not fetch them again.
COPY pyproject.toml requirements-dev.txt ./
RUN python -m venv --without-pip /opt/investigator \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > runtime.txt \
    && python -m pip --python /opt/investigator/bin/python install --no-compile --only-binary :all: --requirement runtime.txt

# Python cannot cache bytecode on a read-only root. Hashes keep it valid where a builder resets the files' times.
COPY . .
RUN python -m pip --python /opt/investigator/bin/python install --no-compile --no-deps . \
    && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/investigator/lib

FROM ${BASE}
LABEL org.opencontainers.image.title="Incident Investigator" \
      org.opencontainers.image.description="Turns an alert into a root-cause report, from metrics, traces and logs." \
      org.opencontainers.image.licenses="Apache-2.0"

# The base image ships the standard library without bytecode.
RUN python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/(site-packages|tests?)/' \
        "$(python -c "import sysconfig; print(sysconfig.get_path('stdlib'))")"
# For the source context of a report. Patches need a sandbox, which a confined pod cannot start.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
# Group 0 is for platforms that pick the user themselves.
RUN groupadd --gid 10001 investigator \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin investigator \
    && install -d -o 10001 -g 0 -m 0770 /var/lib/incident-investigator
COPY --from=build /opt/investigator /opt/investigator

# Left alone, each worker would start a thread for every core of the node.
ENV PATH=/opt/investigator/bin:$PATH XDG_DATA_HOME=/var/lib PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=4
# A number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
VOLUME /var/lib/incident-investigator
EXPOSE 8080
ENTRYPOINT ["investigator"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
