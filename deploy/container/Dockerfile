# From the top of the tree: docker build -f deploy/container/Dockerfile -t localhost/inferd:0.1.0 .
FROM debian:12-slim AS build
COPY . /source
RUN ["/source/deploy/container/assemble", "/image"]

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/bin INFERD_LISTEN=0.0.0.0:8000,0.0.0.0:8001,0.0.0.0:8002
EXPOSE 8000 8001 8002
ENTRYPOINT ["/usr/bin/inferd"]
CMD ["--model-repository", "/models"]
