# From the checkout's root: docker build -f docs/deploy/Dockerfile -t roomcast .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/gateway ./cmd/gateway && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/gateway /gateway
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV GATEWAY_DATA_DIR=/data GATEWAY_ADMIN_LISTEN=:8081
VOLUME /data
EXPOSE 8080 8081
ENTRYPOINT ["/gateway"]
CMD ["serve"]
