# The service and the key holder in one image, with both models. docs/container.md describes it.
FROM python:3.13-slim AS build

WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src ./src
RUN python -m venv /opt/voxseal \
    && /opt/voxseal/bin/pip install --no-cache-dir ".[liveness,postgres,split]"

FROM python:3.13-slim

COPY --from=build /opt/voxseal /opt/voxseal
ENV PATH=/opt/voxseal/bin:$PATH \
    XDG_CACHE_HOME=/opt/voxseal/cache \
    VOXSEAL_WORD_MODEL=/opt/voxseal/words

# The 8-bit copy is asked for by name, since the image may run on a better processor than this one.
RUN VOXSEAL_NETWORK=int8 voxseal fetch-model \
    && voxseal fetch-model --words --out "$VOXSEAL_WORD_MODEL" \
    && chmod -R a+rX "$XDG_CACHE_HOME" "$VOXSEAL_WORD_MODEL"

# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /secrets/keyholder /secrets/pairing /secrets/store \
    && install -d -o 10001 -g 10001 -m 755 /secrets/database

ENV HOME=/tmp \
    HF_HUB_OFFLINE=1
USER 10001:10001
EXPOSE 8000 8100
CMD ["voxseal", "--help"]
