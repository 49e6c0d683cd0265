# The R kernel. It needs only base R, and speaks as interpreter.py describes.
# Its own names are kept apart from a cell's, which may redefine any function.
local(envir = new.env(parent = baseenv()), {
  replies <- file("/dev/fd/3", "wb", raw = TRUE)
  cells <- file("/dev/fd/4", "rb", raw = TRUE)
  plots <- character()

  tell <- function(...) {
    writeLines(paste0(...), replies, useBytes = TRUE)
    flush(replies)
  }

  quoted <- function(text) {
    codes <- utf8ToInt(iconv(enc2utf8(substr(text, 1, 20000)), "UTF-8", "UTF-8", sub = "?"))
    letters <- intToUtf8(codes, multiple = TRUE)
    special <- codes < 32 | codes == 34 | codes == 92
    letters[special] <- sprintf("\\u%04x", codes[special])
    paste0('"', paste(letters, collapse = ""), '"')
  }

  base64 <- function(bytes) {
    padding <- -length(bytes) %% 3
    groups <- colSums(matrix(c(as.integer(bytes), integer(padding)), 3) * c(65536, 256, 1))
    sextets <- rbind(groups %/% 262144, groups %/% 4096, groups %/% 64, groups) %% 64
    digits <- charToRaw(paste(c(LETTERS, letters, 0:9, "+/"), collapse = ""))[sextets + 1]
    digits[length(digits) + 1 - seq_len(padding)] <- charToRaw("=")
    rawToChar(digits)
  }

  failure <- function(name, value, traceback = "") {
    sprintf('{"name":%s,"value":%s,"traceback":%s}', quoted(name), quoted(value), quoted(traceback))
  }

  read_number <- function() readBin(cells, "integer", endian = "big")

  read_text <- function(...) {
    size <- read_number()
    text <- rawToChar(readBin(cells, "raw", size))
    Encoding(text) <- "UTF-8"
    text
  }

  set_variable <- function(entry) {
    name <- sub("=.*", "", entry)
    value <- list(substring(entry, nchar(name) + 2, nchar(entry)))
    if (name == entry) Sys.unsetenv(name) else do.call(Sys.setenv, `names<-`(value, name))
  }

  open_plot <- function(...) {
    plots <<- c(plots, prefix <- tempfile("plot", tempdir(check = TRUE)))
    grDevices::png(paste0(prefix, "-%03d.png"), 720, 540, res = 96)
  }

  show_plots <- function() {
    try(grDevices::graphics.off(), silent = TRUE)
    for (path in Sys.glob(sprintf("%s-*.png", plots))) {
      tell('{"result":{"png":"', base64(readBin(path, "raw", file.size(path))), '"}}')
      unlink(path)
    }
    plots <<- character()
  }

  run <- function(code) {
    # An interrupt that came too late for the last cell must not stop this one.
    tryCatch(allowInterrupts(Sys.sleep(0.001)), interrupt = identity)
    tryCatch(
      allowInterrupts({
        source(exprs = parse(text = code, encoding = "UTF-8"), echo = FALSE, print.eval = TRUE)
        "null"
      }),
      error = function(error) failure("Error", conditionMessage(error), as.character(error)),
      interrupt = function(...) failure("KeyboardInterrupt", "It was interrupted.")
    )
  }

  options(device = open_plot, warn = 1)
  tell('{"done":{"ready":true}}')
  suspendInterrupts(while (length(count <- read_number())) {
    texts <- vapply(seq_len(count), read_text, "")
    lapply(texts[-1], set_variable)
    error <- run(texts[1])
    show_plots()
    flush(stdout())
    tell('{"done":{"error":', error, "}}")
  })
})
