FROM python:3.11-slim AS build
WORKDIR /source
RUN python -m venv /opt/qtnet
COPY constraints.txt ./
COPY scripts/install-torch.sh scripts/
ARG TORCH_INDEX=
RUN sh scripts/install-torch.sh /opt/qtnet/bin/pip
COPY . .
RUN /opt/qtnet/bin/pip install --no-cache-dir --constraint constraints.txt ".[broker]"

FROM python:3.11-slim
COPY --from=build /opt/qtnet /opt/qtnet
RUN useradd --create-home --uid 1000 qtnet
USER qtnet
WORKDIR /home/qtnet
ENV PATH=/opt/qtnet/bin:$PATH
EXPOSE 8000
CMD ["qtnet", "serve", "--host", "0.0.0.0"]
