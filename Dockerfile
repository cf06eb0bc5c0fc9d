# Alpine's Rust links statically, so the image needs nothing but the binary.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package stadion --bin stadion

FROM scratch
COPY --from=build /source/target/release/stadion /stadion
USER 65532:65532
ENTRYPOINT ["/stadion"]
