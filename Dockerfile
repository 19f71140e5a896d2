# For a CPU: docker build -t oddframe .
# For a GPU: docker build -t oddframe:gpu --build-arg DEVICE=gpu .

FROM python:3.11-slim-bookworm AS build
ARG DEVICE=cpu
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/oddframe/bin:$PATH
RUN python -m venv /opt/oddframe
WORKDIR /src

# Dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml deploy/requirements.py ./
RUN python requirements.py "$DEVICE" > requirements.txt && pip install -r requirements.txt

COPY README.md LICENSE NOTICE ./
COPY models models
COPY service service
RUN pip install --no-deps .


FROM python:3.11-slim-bookworm
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home oddframe \
    && install -d -o oddframe -g oddframe \
        /data /cache /secrets/admin /secrets/grafana /secrets/metrics /secrets/redis
COPY --from=build /opt/oddframe /opt/oddframe
ENV PATH=/opt/oddframe/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    ORT_DISABLE_TELEMETRY=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    XDG_CACHE_HOME=/cache \
    ODDFRAME_DATA_DIR=/data \
    ODDFRAME_HOST=0.0.0.0 \
    ODDFRAME_PORT=8000
USER 10001
WORKDIR /data
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['ODDFRAME_PORT']), timeout=4); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["oddframe", "serve"]
