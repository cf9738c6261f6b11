# The server with its default models, ready to run offline. See docs/deploy.md.
FROM python:3.11-slim AS build

# PyTorch's CPU index, if given here, saves gigabytes of CUDA libraries.
ARG PIP_EXTRA_INDEX_URL
ENV PATH=/opt/mindpace/bin:$PATH PIP_NO_CACHE_DIR=1 XDG_CACHE_HOME=/var/cache HF_HOME=/tmp/hub
RUN python -m venv /opt/mindpace && pip install torch==2.13.0

COPY pyproject.toml README.md LICENSE /src/
COPY mindpace /src/mindpace
# A prepared model is found by its source files' times, and an image keeps those only to the second.
RUN pip install /src && find /opt/mindpace -path '*/mindpace/*/shipped/*' -exec touch -d 2020-01-01 {} +

ARG DOWNLOAD_FLAGS
RUN mindpace download $DOWNLOAD_FLAGS


FROM python:3.11-slim

RUN useradd --uid 10001 --create-home mindpace
COPY --from=build /opt/mindpace /opt/mindpace
COPY --from=build --chown=mindpace /var/cache/mindpace /var/cache/mindpace
ENV PATH=/opt/mindpace/bin:$PATH XDG_CACHE_HOME=/var/cache HF_HOME=/home/mindpace/hub MINDPACE_HOST=0.0.0.0

USER 10001
EXPOSE 8000
# No shell stands between, so SIGTERM reaches the server and it drains.
ENTRYPOINT ["mindpace"]
CMD ["serve"]
