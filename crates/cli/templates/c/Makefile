CFLAGS ?= -O2 -std=c99 -Wall -Wextra -Wpedantic
SOURCES = $(wildcard *.c)

@plugin@: $(SOURCES) $(wildcard *.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -fvisibility=hidden $(SOURCES) -o $@ $(LDFLAGS) $(LDLIBS)

clean:
	rm -f @plugin@

.PHONY: clean
